"""Passes the draft of a source through the stages that all kinds share, and writes it."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.importers.captures import add_captures
from pytest_klaus.importers.draft import Draft, DraftFlow, Loss
from pytest_klaus.importers.hiding import hide_credentials
from pytest_klaus.importers.names import title, unused
from pytest_klaus.importers.origins import name_origins
from pytest_klaus.importers.placeholders import PLACEHOLDER
from pytest_klaus.importers.validation import drop_invalid
from pytest_klaus.importers.writing import OutputFile, OutputPlan, write
from pytest_klaus.importers.yaml_text import share_settings, shown

_MAX_DESCRIPTION = 2000
_MAX_REASONS = 10


class ImportResult(NamedTuple):
    """What the command reports. It holds no credential."""

    # Each file, and whether it is new.
    files: list[tuple[Path, bool]]
    # The OS variables to set, each with where in the source its value was found.
    os_variables: dict[str, str]
    # What was not imported, each with the first flow file that it affects.
    losses: list[tuple[Path | None, Loss]]
    remarks: list[str]


def import_draft(draft: Draft, source: Path, folder: Path) -> ImportResult:
    """`source` names it in errors. If this raises DefinitionError, nothing has been written."""
    finish(draft, source)
    plan = OutputPlan(draft, folder)
    files = plan.files()
    draft.remarks += environment_remarks(draft, plan.environments, folder)
    write(files)
    return result_of(draft, files)


def result_of(draft: Draft, files: list[OutputFile]) -> ImportResult:
    masked = draft.credentials.masked
    losses: dict[Loss, Path | None] = {}
    for file in files:
        for loss in (loss for step in file.flow.steps for loss in step.losses) if file.flow else ():
            losses.setdefault(loss, file.path)
    losses |= dict.fromkeys(draft.losses)
    return ImportResult(
        [(file.path, file.content is not None) for file in files],
        {name: masked(place) for name, place in draft.credentials.os_variables.items()},
        [(path, shown(loss, draft.credentials)) for loss, path in losses.items()],
        draft.remarks,
    )


def finish(draft: Draft, source: Path) -> None:
    for flow in draft.flows:
        add_captures(flow, draft)
        flow.steps = [step for step in flow.steps if step.captures or not step.is_page]
    hide_credentials(draft)
    name_origins(draft)
    for flow in draft.flows:
        _name(flow, draft)
    with tempfile.TemporaryDirectory() as scratch:
        drop_invalid(draft, source, Path(scratch))
    had_flows = bool(draft.flows)
    has_requests = any(flow.request_steps for flow in draft.flows)
    kept = [flow for flow in draft.flows if has_requests and any(step.request or step.has_todo for step in flow.steps)]
    draft.losses += [loss for flow in draft.flows if flow not in kept for step in flow.steps for loss in step.losses]
    draft.flows = kept
    if had_flows and not draft.flows:
        reasons = [draft.credentials.masked(f"{loss.place}: {loss.message}") for loss in draft.losses[:_MAX_REASONS]]
        raise DefinitionError(Problem(Place(source), text) for text in reasons or ["it has no API request to import"])
    for flow in draft.flows:
        share_settings(flow)


def _name(flow: DraftFlow, draft: Draft) -> None:
    masked = draft.credentials.masked
    taken: set[str] = set()
    for step in (step for step in flow.steps if step.request or step.has_todo):
        path = re.sub(rf"^(?:\w+://[^/]*|{PLACEHOLDER.pattern})", "", step.request.get("url", "").partition("?")[0])
        default = f"{step.request.get('method', 'WS')} {unquote(path) or '/'}" if step.request else step.place
        default = step.request.get("graphql", {}).get("operationName") or default
        step.name = unused(title(masked(step.name)) or title(masked(default)), taken, "{} ({})")
        step.description = _shortened(masked(step.description))
        taken.add(step.name)
    flow.name = title(masked(flow.name)) or next((step.name for step in flow.request_steps), "")
    flow.description = _shortened(masked(flow.description))


def _shortened(description: str) -> str:
    text = "\n".join(line.rstrip() for line in description.strip().splitlines())
    text = text if len(text) <= _MAX_DESCRIPTION else f"{text[:_MAX_DESCRIPTION]}..."
    return text.encode("utf-8", "replace").decode()


def environment_remarks(draft: Draft, environments: dict[Path, str], flows_folder: Path) -> Iterator[str]:
    """`environments` has each file, with the name that it would have had if that were free."""
    for path, wanted in environments.items():
        if from_os(path.stem) != wanted:
            yield f'There is already an environment "{wanted}", so the imported one is {_shown(path)}.'
    if not (draft.flows and environments):
        return
    path = next(iter(environments))
    name, default = from_os(path.stem), catalog_for().run_settings(flows_folder.resolve()).env
    if default not in (None, name):
        yield f'The imported flows have "env: {name}". A flow without "env" uses "{default}", also for those it needs.'
        yield f"To give such flows the imported variables, set run.env to {name} in klaus.config.yaml."
    if base := draft.base_variable:
        yield f"The URLs start with {{{{{base}}}}}, as in the collection."
        yield f"To test a Python app through klaus_app, set {base} to http://testserver in {_shown(path)}."


def _shown(path: Path) -> str:
    return shown_path(path.absolute(), Path.cwd())
