"""klaus diff."""

from pathlib import Path

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.console import reading
from pytest_klaus.console.output import Exit, json_or_text, print_json, print_text, say


@click.command()
@click.argument("a", required=False)
@click.argument("b", default="latest")
@reading.flow_option
@click.option(
    "--ignore-path", "paths", metavar="PATH", multiple=True, help="Leave out a JSONPath, such as $.items[*].id."
)
@click.option("--ignore-header", "headers", metavar="NAME", multiple=True, help="Leave out a response header.")
@click.option("--all", "show_noise", is_flag=True, help="Show noise too.")
@reading.dir_option
@json_or_text
def diff(
    a: str | None,
    b: str,
    flow: str | None,
    paths: tuple[str, ...],
    headers: tuple[str, ...],
    show_noise: bool,
    folder: Path | None,
    as_json: bool,
) -> int:
    """Show what changed from run A (previous) to run B (latest), without the noise.

    A run is an id, the start of one, latest, previous, passed (the latest that passed before the other) or git:REF.
    """
    from pytest_klaus.cli.listings import comparison_json
    from pytest_klaus.history.comparison import compare_stored_runs
    from pytest_klaus.history.runs import find_run, is_described

    ignored = None
    if paths or headers:
        from pytest_klaus.cli.ignored_paths import Ignored

        ignored = Ignored(paths, headers)
    with reading.opened(reading.store(folder)) as reader:
        if a and is_described(b) and not is_described(a):
            first = find_run(reader, a)
            runs = first, find_run(reader, b, other=first.run)
        else:
            second = find_run(reader, b)
            runs = find_run(reader, a or "previous", other=second.run), second
        old, new = (stored.run for stored in runs)
        for run in (old, new):
            reading.say_problems(run)
        if note := runs[1].no_steps_note:
            say(note)
        steps, not_compared, lacking = compare_stored_runs(
            reader,
            *runs,
            flow=flow,
            sift=ignored.without if ignored else None,
            show_noise=show_noise,
            looks_further=a is None,
        )
    for path in ignored.unused if ignored else ():
        say(f"--ignore-path {path} matches nothing in the steps that were compared")
    for run in lacking:
        say(run.missing_lines_note)
    if lacking and all(step.was_not_run for step in steps):
        raise UsageError("no step can be compared; run the flows again, or name other runs")
    if not steps:
        raise UsageError("neither run has any steps" if flow is None else f'neither run has a flow "{flow}"')
    if as_json:
        result = {"a": old.run_id, "b": new.run_id, "steps": [comparison_json(step) for step in steps]}
        print_json(result | ({"notCompared": not_compared} if lacking else {}))
    else:
        from pytest_klaus.cli.diff_view import comparison_parts

        print_text(comparison_parts(old, new, steps, not_compared))
    return Exit.FAILED if any(step.state != "same" for step in steps) else Exit.OK
