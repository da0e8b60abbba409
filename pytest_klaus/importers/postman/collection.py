"""Reads a Postman collection into one flow for each top-level folder."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from pytest_klaus.importers.draft import Draft, DraftEnvironment, DraftFlow, DraftStep, Loss, Unsupported
from pytest_klaus.importers.postman.assert_block import AssertBlock
from pytest_klaus.importers.postman.requests import RequestReader, ScriptHeader, enabled, mapping, raw_body, text
from pytest_klaus.importers.postman.scripts import PostmanScript
from pytest_klaus.importers.postman.variables import PostmanVariables

Item = dict[str, Any]

_SCRIPT_NAMES = {"prerequest": "pre-request script", "test": "test script"}


class _Group(NamedTuple):
    """The requests of one flow: a top-level folder, or the requests between two folders."""

    name: str
    description: str
    # Each as a chain: the collection, the folders around the request, and the request.
    requests: list[list[Item]]


def read_postman(collection: Item | None, environments: list[Item]) -> Draft:
    groups = list(_groups(collection)) if collection else []
    optional: set[str] = set()
    while True:
        reader = _Collection(collection or {}, environments, optional)
        draft, must_merge = reader.read(groups)
        if not must_merge and reader.asked_about <= optional:
            return draft
        optional |= reader.asked_about
        joined = {position for first, last in must_merge for position in range(first + 1, last + 1)}
        for position in sorted(joined, reverse=True):
            before, after = groups[position - 1], groups.pop(position)
            groups[position - 1] = _Group(f"{before.name} and {after.name}", "", before.requests + after.requests)


def _name(item: Item) -> str:
    return text(mapping(item.get("info")).get("name") or item.get("name"))


def _description(item: Item) -> str:
    written = item.get("description") or mapping(item.get("info") or item.get("request")).get("description")
    return text(mapping(written).get("content", "") if isinstance(written, dict) else written)


def _items(folder: Item) -> list[Item]:
    listed = folder["item"] if isinstance(folder["item"], list) else [folder["item"]]
    return [item for item in map(mapping, listed) if not item.get("disabled")]


def _requests(chain: list[Item]) -> Iterator[list[Item]]:
    if "item" not in chain[-1]:
        yield chain
        return
    for item in _items(chain[-1]):
        yield from _requests([*chain, item])


def _groups(collection: Item) -> Iterator[_Group]:
    for is_folder, items in groupby(_items(collection), lambda item: "item" in item):
        if not is_folder:
            yield _Group(_name(collection), _description(collection), [[collection, item] for item in items])
            continue
        for folder in items:
            if requests := list(_requests([collection, folder])):
                yield _Group(_name(folder), _description(folder), requests)


def _table(entries: Any) -> dict[str, Any]:
    named = ((text(entry.get("key") or entry.get("id")), entry.get("value")) for entry in enabled(entries))
    return {name: "" if value is None else value for name, value in named if name}


class _Collection:
    def __init__(self, collection: Item, files: list[Item], optional: set[str]) -> None:
        self._collection, self._files = collection, files
        self._environments = [file for file in files if file.get("_postman_variable_scope") != "globals"]
        given = [entry for file in files if file not in self._environments for entry in file["values"]]
        self._tables = {
            "globals": _table(given),
            "collectionVariables": _table(collection.get("variable")),
            "environment": _table(self._environments[0]["values"] if self._environments else []),
        }
        self._draft = Draft()
        self._variables = PostmanVariables(self._draft, self._tables, optional)
        self.asked_about = self._variables.asked_about

    def read(self, groups: list[_Group]) -> tuple[Draft, list[tuple[int, int]]]:
        """Also returns the index pairs of groups that share a generated value, and so must become one flow."""
        draft, variables = self._draft, self._variables
        for number, group in enumerate(groups, 1):
            flow = variables.flow = DraftFlow(group.name, description=group.description, http={"cookies": True})
            flow.prefix = f"{number:0{max(len(str(len(groups))), 2)}}-" if len(groups) > 1 else ""
            draft.flows.append(flow)
            is_one_folder = len({id(chain[1]) for chain in group.requests}) == 1
            flow.steps = [self._step(chain, 2 if is_one_folder and len(chain) > 2 else 1) for chain in group.requests]
            flow.needs.sort(key=draft.flows.index)
            for step in flow.request_steps[:-1]:
                if step.assertions or step.captures or step.losses or "oauth2" in step.request.get("auth", ()):
                    # Postman goes on after a failure.
                    step.options["continueOnError"] = True
        self._write_environments()
        if names := ", ".join(sorted(map(variables.name, variables.asked_about))):
            draft.remarks.append(f"Scripts read variables that nothing defines, and so get undefined: {names}.")
        if not draft.flows and self._collection:
            draft.flows.append(DraftFlow())
        return draft, [(draft.flows.index(first), draft.flows.index(last)) for first, last in variables.must_merge]

    def _write_environments(self) -> None:
        draft, shared = self._draft, self._tables["globals"] | self._tables["collectionVariables"]
        defined = draft.environments[0].values
        draft.environments = [
            DraftEnvironment(_name(file), self._variables.environment(shared | _table(file.get("values"))) | defined)
            for file in self._environments or [{"name": _name(self._collection)}]
        ]
        entries = [self._collection.get("variable"), *(file["values"] for file in self._files)]
        for entry in (entry for listed in entries for entry in enabled(listed)):
            if entry.get("type") == "secret" or entry.get("secret") is True:
                draft.secret_names.add(self._variables.name(text(entry.get("key"))))

    def _step(self, chain: list[Item], named_from: int) -> DraftStep:
        item = chain[-1]
        names = [_name(each) for each in chain]
        step = DraftStep(
            " / ".join(filter(None, names[1:])) or "a request without a name", description=_description(item)
        )
        step.name = " / ".join(filter(None, names[named_from:])) if names[-1] else ""
        step.label = names[-1]
        self._variables.step = step
        block = AssertBlock()
        headers: list[ScriptHeader] = []
        checked = self._scripts(chain, "prerequest", block, headers)
        written = item.get("request")
        written = {"url": written} if isinstance(written, str) else mapping(written)
        choices = (mapping(owner.get("auth")) for owner in [written, *reversed(chain)])
        auth = next((choice for choice in choices if choice.get("type") not in (None, "inherit")), {})
        behaviour = {
            key: value for each in chain for key, value in mapping(each.get("protocolProfileBehavior")).items()
        }
        try:
            step.request = RequestReader(self._variables, self._draft).read(written, auth, behaviour, headers)
            self._variables.note_sent(raw_body(written))
        except Unsupported as error:
            step.lose(f"the request is left out, with its tests: {error}", is_check=True)
            return step
        checked |= self._scripts(chain, "test", block, [])
        step.assertions = block.finish(self._variables.capture(checked))
        return step

    def _scripts(
        self, chain: list[Item], listen: str, block: AssertBlock, headers: list[ScriptHeader]
    ) -> frozenset[str]:
        """Translates a request's own and inherited scripts. Returns the variables that their assertions read.

        Their assertions go into `block`, and the headers that they add into `headers`.
        """
        checked: frozenset[str] = frozenset()
        for depth, owner in enumerate(chain):
            place = " / ".join(filter(None, map(_name, chain[1 : depth + 1]))) or "the collection"
            place = f"{place}, {_SCRIPT_NAMES[listen]}"
            for event in (event for event in enabled(owner.get("event")) if event.get("listen") == listen):
                written = event.get("script")
                lines = written.get("exec") if isinstance(written, dict) else written
                if mapping(written).get("src") and not lines:
                    self._variables.step.losses.append(
                        Loss(place, "a script that is kept elsewhere is not fetched", "", listen == "test")
                    )
                script = PostmanScript(self._variables, block, place, has_response=listen == "test")
                script.read("\n".join(map(text, lines)) if isinstance(lines, list) else text(lines))
                checked |= script.checked
                headers += script.headers
        return checked
