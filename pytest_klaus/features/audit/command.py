"""klaus history audit."""

from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pytest_klaus.base.files import shown_path
from pytest_klaus.console import reading
from pytest_klaus.console.output import Exit, json_or_text, print_json_list, print_text

if TYPE_CHECKING:
    from pytest_klaus.features.audit.search import Exposure


@click.command()
@reading.dir_option
@json_or_text
def audit(folder: Path | None, as_json: bool) -> int:
    """List where history holds credentials that were not masked."""
    from pytest_klaus.features.audit import search
    from pytest_klaus.flow.outside_pytest import catalog_for

    with reading.opened(reading.store(folder), expects_history=True) as reader:
        exposures, files = search.audit(reader, catalog_for().config(Path.cwd()).mask.rules)
    if as_json:
        print_json_list(starmap(_exposure_json, exposures.items()))
    else:
        from pytest_klaus.features.audit.text import audit_parts

        print_text(audit_parts(exposures, [shown_path(file.absolute(), Path.cwd()) for file in files]))
    return Exit.FAILED if exposures else Exit.OK


def _exposure_json(exposure: "Exposure", lines: int) -> dict[str, object]:
    fields = {"flow": exposure.flow, "step": exposure.step, "place": exposure.path, "kind": exposure.kind}
    member = {"member": exposure.member} if exposure.member else {}
    return fields | {"setting": exposure.setting, "lines": lines} | member
