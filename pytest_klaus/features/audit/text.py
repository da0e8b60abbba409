"""An audit on a terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.base.values import counted
from pytest_klaus.features.audit.search import Exposure
from pytest_klaus.render.text import clipped


def audit_parts(exposures: Counter[Exposure], files: list[str]) -> Iterator[Text]:
    if not exposures:
        yield Text("Nothing that looks like a credential is in the clear.")
        return
    heading = None
    for exposure in sorted(exposures):
        if heading != (heading := exposure[:2]):
            yield Text(f"{clipped(exposure.flow, 80)} > {clipped(exposure.step, 80)}", "bold")
        yield Text(f"  {clipped(exposure.path, 160)}: {exposure.kind}, in {counted(exposures[exposure], 'line')}")
    yield Text(
        f"\n{counted(len(exposures), 'place')} in the clear. New runs mask these, unless mask.credentials is false."
        " If one is no credential, list its name under mask.reveal."
    )
    advice = "What is stored stays as it is. Before you share history, delete (and drift will start afresh)"
    yield Text(f"\n{advice}: {clipped(', '.join(files), 1000)}")
