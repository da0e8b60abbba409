"""Chooses the lines to promote, and where the flow goes. It is one file, so it brings no environment."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, UsageError
from pytest_klaus.base.files import to_os
from pytest_klaus.flow.cases import Choices
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.importers.history.steps import read_history
from pytest_klaus.importers.names import file_stem
from pytest_klaus.importers.pipeline import ImportResult, finish, result_of
from pytest_klaus.importers.placeholders import placeholder
from pytest_klaus.importers.writing import OutputFile, write
from pytest_klaus.importers.yaml_text import flow_text
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.identity import SINGLE, flow_id
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.text import clipped

# Test clients make up a host, which has no dot and no port.
_OF_AN_APP = re.compile(r"https?://[\w-]+(?=/|$)")


def promote(runs: Sequence[StoredRun], flow: str | None, depth: str, target: Path | None) -> tuple[str, ImportResult]:
    """The flow's text. It is written to `target`, a file or a folder, if there is one."""
    records = [record for stored in runs for record in _lines(stored, flow)]
    name = flow or "" if records[0].flow == SINGLE else records[0].flow.removeprefix("test_").replace("_", " ")
    is_folder = target is None or target.suffix not in (".yaml", ".yml")
    env, base = _environment(records[0], (target or Path()) if is_folder else Path(target or "").parent)
    draft = read_history([_below(base, record) for record in records], name, depth)
    draft.names.update(["baseUrl"] if base else [])
    finish(draft, Path("history"))
    (made,), values = draft.flows, draft.environments[0].values
    made.variables, draft.base_variable = values | made.variables, None
    if base and not env and records[0].source:
        draft.remarks.append("The test called an app in its process. Give that to flows as the fixture klaus_app.")
    elif "baseUrl" in values:
        draft.remarks.append("baseUrl is in the flow's vars, which beat an environment. Move it to one.")
    text = flow_text(made, env, [], draft.credentials)
    if target is None:
        return text, result_of(draft, [OutputFile(Path("-"), None, made)])._replace(files=[])
    if is_folder:
        stem = file_stem(made.name, "flow")
        paths = (target / to_os(f"{stem}.yaml" if number == 1 else f"{stem}-{number}.yaml") for number in count(1))
        target = next(path for path in paths if not os.path.lexists(path))
    elif os.path.lexists(target):
        raise UsageError(f"{target} is there already, and nothing is overwritten")
    write(files := [OutputFile(target, text.encode(), made)])
    return text, result_of(draft, files)


def _lines(stored: StoredRun, name: str | None) -> list[StepRecord]:
    """Those of its one flow or test, or of the one that is named."""
    entries = [entry for entry in stored.last_tries if entry.status != "skipped"]
    flows = list(dict.fromkeys(map(flow_id, entries)))
    chosen = [flow for flow in flows if name is None or flow.name == SINGLE or name in (flow.name, flow.title)]
    if len(chosen) != 1:
        run, titles = stored.run.run_id[:8], clipped(", ".join(flow.title for flow in chosen or flows), 400)
        raise UsageError(
            f"the run {run} has these; choose one with --flow: {titles}" if titles else f"the run {run} sent nothing"
        )
    records = (Masker().stored(entry.record()) for entry in entries if flow_id(entry) == chosen[0])
    if not (sent := [record for record in records if record.request]):
        raise UsageError(f"{chosen[0].title} sent nothing in the run {stored.run.run_id[:8]}")
    return sent


def _environment(first: StepRecord, folder: Path) -> tuple[str | None, str | None]:
    """The environment whose `baseUrl` the first request starts with, and that URL; an app's needs no environment."""
    assert first.request is not None
    if first.source and (origin := _OF_AN_APP.match(first.request.url)):
        return None, origin[0]
    with suppress(DefinitionError):
        environment = catalog_for(choices=Choices(first.env)).without_steps(folder / "flow").environment
        base = environment.values.get("baseUrl")
        if isinstance(base, str) and _starts(first.request.url, base):
            return environment.name, base
    return None, None


def _starts(url: str, base: str) -> bool:
    return url.startswith(base) and url[len(base) : len(base) + 1] in ("", "/", "?")


def _below(base: str | None, record: StepRecord) -> StepRecord:
    if not (base and (request := record.request) and _starts(request.url, base)):
        return record
    return replace(record, request=replace(request, url=placeholder("baseUrl") + request.url.removeprefix(base)))
