"""klaus schema."""

import json

import click

from pytest_klaus.console.output import print_bytes


@click.command()
@click.option("--target", type=click.Choice(["flow", "config", "history", "runs"]), default="flow", show_default=True)
def schema(target: str) -> None:
    """Print a JSON Schema, for editors to complete and explain keys."""
    from pytest_klaus.flow.editor_schema import editor_schema
    from pytest_klaus.model.run_records import run_log_schema

    print_bytes([json.dumps(run_log_schema() if target == "runs" else editor_schema(target), indent=2).encode(), b"\n"])
