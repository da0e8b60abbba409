"""An audit on a terminal."""

from collections import Counter
from collections.abc import Collection, Iterator

from rich.text import Text

from pytest_klaus.history.audit import Exposure
from pytest_klaus.render.text import clipped
from pytest_klaus.values import compact, counted

_VARIABLES = ("captures", "generated", "run")


def audit_parts(exposures: Counter[Exposure], files: list[str]) -> Iterator[Text]:
    if not exposures:
        yield Text("Nothing that looks like a credential is in the clear.")
        return
    heading = None
    for exposure in sorted(exposures):
        if heading != (heading := exposure[:2]):
            yield Text(f"{clipped(exposure.flow, 80)} > {clipped(exposure.step, 80)}", "bold")
        yield Text(f"  {clipped(exposure.path, 160)}: {exposure.kind}, in {counted(exposures[exposure], 'line')}")
        if not (exposure.header or exposure.variable):
            yield Text(f"    use {exposure.setting}", "dim")
    places = counted(len(exposures), "place")
    yield Text(f"\n{places} in the clear. To mask them from now on, add these to the lists in klaus.config.yaml:\n")
    yield from map(Text, _settings(exposures))
    advice = "What is stored stays as it is. Before you share history, delete (and drift will start afresh)"
    yield Text(f"\n{advice}: {clipped(', '.join(files), 1000)}")


def _settings(exposures: Collection[Exposure]) -> Iterator[str]:
    exchanged = {e.member for e in exposures}
    mask = {"headers": {e.header for e in exposures} - {""}, "members": exchanged - {""}}
    if any(mask.values()):
        yield "mask:"
        yield from (f"  {key}: {_listed(names)}" for key, names in mask.items() if names)
    # The others are variables: a capture, or a column of a data row.
    if variables := {e.variable for e in exposures if e.path.startswith(_VARIABLES)} - exchanged - {""}:
        yield f"secrets: {_listed(variables)}"


def _listed(names: set[str]) -> str:
    """The audit has "*" for a name that it must not show, and YAML would read a bare one as an alias."""
    return f"[{', '.join(sorted(compact(name) if name == '*' else name for name in names))}]"
