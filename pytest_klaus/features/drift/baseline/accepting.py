"""Takes a stored run into a baseline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from pytest_klaus.base.values import dump_json
from pytest_klaus.compare.ids import ids_in
from pytest_klaus.compare.routes import route_key
from pytest_klaus.features.drift.baseline.chance import with_chance
from pytest_klaus.features.drift.baseline.checking import Names, ignoring, route_of
from pytest_klaus.features.drift.baseline.entries import Answer, answers
from pytest_klaus.features.drift.baseline.file import Lines, lines_of, shape_of
from pytest_klaus.features.drift.baseline.rules import Accepting, Spot, as_a_body
from pytest_klaus.features.drift.shapes import AnswerShape, Shape, answer_shape, merged_shapes
from pytest_klaus.flow.config import BaselineSettings
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import newest_runs, run_order
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.history.timeline import PASSING_RUNS, files_until
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.identity import flow_id
from pytest_klaus.model.records import StepRecord


class _Service(NamedTuple):
    # A flow and a Python test name one service differently.
    is_watched: bool
    name: str | None


# By an entry's key and then by service: its name, and each distinct shape.
_ByKey = dict[str, dict[_Service, tuple[str, dict[bytes, Shape]]]]


@dataclass
class Responses:
    """Those of a run that belong in one baseline."""

    # Each distinct shape, by the answer's two names and its service.
    shapes: dict[tuple[str, str, _Service], dict[bytes, Shape]] = field(default_factory=dict)
    ids: set[str] = field(default_factory=set)
    left_out: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry, masker: Masker) -> None:
        """`masker` has the configuration's rules, which the line may be older than."""
        if entry.status == "skipped" or entry.cause == "expected":
            return
        record = entry.record()
        if (
            entry.test_failed
            or entry.status == "error"
            or any(not a.ok and a.kind != "drift" for a in record.assertions)
        ):
            self.left_out["that failed for another reason"] += 1
        else:
            self.add_record(masker.record(record) if masker.rules.members else record)

    def add_record(self, record: StepRecord) -> None:
        if record.response and record.response.body_size and not record.shape:
            self.left_out["whose body history did not keep"] += 1
            return
        self.ids.update(ids_in(*(side.body for side in record.sides.values())))
        service = _Service(record.source == "python", record.service)
        for answer in _answers_of(record):
            shape = as_a_body(answer.shape)
            self.shapes.setdefault((answer.name, answer.own_name, service), {})[dump_json(shape)] = shape

    def by_key(self, names: Names) -> _ByKey:
        # Once the baseline has OpenAPI's name, a check prefers it. So it must hold for all of that operation.
        taken = {route_of(name) for name, own_name, _ in self.shapes if names.either(name, own_name) == name}
        grouped: _ByKey = {}
        for (name, own_name, service), shapes in self.shapes.items():
            chosen = name if route_of(name) in taken else own_name
            by_service = grouped.setdefault(route_key(chosen), {})
            first, others = by_service.get(service, (chosen, {}))
            by_service[service] = min(first, chosen), others | shapes
        return grouped


def _answers_of(record: StepRecord) -> Iterator[Answer]:
    shape = msgspec.convert(record.shape, AnswerShape) if record.shape else answer_shape(record)
    return answers(record, shape) if shape else iter(())


class Earlier(NamedTuple):
    """What the last runs before the accepted one tell, by an entry's key."""

    # The keys that tests use which are still there, but were not part of the accepted run.
    of_other_tests: Container[str] = ()
    # The shape in each run, newest first.
    shapes: Mapping[str, list[Shape | None]] = {}


def accepted(
    entries: Mapping[str, Lines], responses: Responses, settings: BaselineSettings, earlier: Callable[[], Earlier]
) -> dict[str, Lines]:
    names, result, spot = Names(entries), dict(entries), Spot("$", ignoring(settings))
    for key, by_service in responses.by_key(names).items():
        is_shared = max(Counter(service.is_watched for service in by_service if service.name).values(), default=0) > 1
        plain = min(name for name, _ in by_service.values())
        by_entry: dict[str, list[Shape]] = {}
        for service, (_, shapes) in by_service.items():
            by_entry.setdefault(names.of(plain, service.name, is_shared=is_shared)[0], []).extend(shapes.values())
        if (unshared := names.of(plain, None)[0]) not in by_entry and not names.is_shared(plain):
            result.pop(unshared, None)
        for name, seen in by_entry.items():
            now, old = merged_shapes(seen), shape_of(entries[name]) if name in entries else None
            new = Accepting(responses.ids).entry(now, old, spot)
            if now and new != old:
                now = with_chance(now, earlier().shapes.get(key, ())) if name == unshared else now
                only_widens = old is not None and key in earlier().of_other_tests
                new = Accepting(responses.ids, only_widens).entry(now, old, spot)
            lines = dict(lines_of(new)) if new else {}
            # What somebody has written by hand stays as it is, if it says the same.
            result[name] = entries[name] if old and lines == dict(lines_of(old)) else lines
    return result


def earlier_than(stored: StoredRun, reader: Reader) -> Earlier:
    before = (run for run in newest_runs(reader) if run_order(run) < run_order(stored.run))
    run_ids = [run.run_id for run in islice(before, PASSING_RUNS)]
    seen = {flow_id(entry)._replace(env=None) for entry in stored.entries}
    moves, of_other_tests = Moves(reader.root), set[str]()
    read: dict[object, list[Answer]] = {}
    shapes: defaultdict[str, defaultdict[str, list[Shape]]] = defaultdict(lambda: defaultdict(list))
    for entry in _lines_of(reader, stored, set(run_ids)):
        # Only a step that nothing but drift has failed has a hash.
        if entry.test_failed or not (entry.has_passed or entry.shape_hash):
            continue
        flow = flow_id(entry)._replace(env=None)
        if (same := (flow, entry.step, entry.shape_hash)) not in read:
            read[same] = list(_answers_of(entry.record()))
        for answer in read[same]:
            for key in {route_key(answer.name), route_key(answer.own_name)}:
                shapes[key][entry.run_id].append(as_a_body(answer.shape))
                if entry.has_passed and flow not in seen and not moves.is_gone(entry.file):
                    of_other_tests.add(key)
    return Earlier(of_other_tests, {key: [merged_shapes(own[run]) for run in run_ids] for key, own in shapes.items()})


def _lines_of(reader: Reader, stored: StoredRun, run_ids: set[str]) -> Iterable[Entry]:
    for file in files_until(reader, stored.run.started_at):
        if any(reader.mentions(file, run_id.encode("utf-8", "replace")) for run_id in run_ids):
            yield from (entry for entry in reader.entries(file) if entry.run_id in run_ids)
