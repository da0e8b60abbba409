import io

from rich.console import Console

from pytest_klaus.render.columns import Column, TextTable


def printed(width, **options):
    table = TextTable(Column("step", "name"), Column("n", "number"), Column("status", "whole"))
    table.add_row([("[bold]a heading", "bold")])
    table.add_row("日本 and a long name", "1,000", [("passed", "green")])
    console = Console(file=io.StringIO(), width=width, legacy_windows=False, no_color=False, **options)
    console.print(table, soft_wrap=True)
    return console.file.getvalue().splitlines()


def test_columns_line_up_by_the_width_of_their_characters():
    assert printed(80, color_system=None) == [
        "step                      n  status",
        "[bold]a heading",
        "日本 and a long name  1,000  passed",
    ]


def test_only_names_fold_on_a_narrow_terminal():
    assert printed(30, color_system=None)[2:] == ["日本 and a long  1,000  passed", "name"]


def test_a_terminal_gets_colours():
    assert printed(80, color_system="standard", force_terminal=True)[2].endswith("1,000  \x1b[32mpassed\x1b[0m")
