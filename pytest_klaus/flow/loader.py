"""Loads a flow file together with the files that it names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import fields, replace

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.spelling import is_slip_of
from pytest_klaus.flow import rules
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.data import Row, load_rows, rows_of
from pytest_klaus.flow.definition import BOOKKEEPING
from pytest_klaus.flow.model import FlowDefinition, Step, cleanup_start
from pytest_klaus.flow.order_rules import EarlierSteps
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.request_rules import credential_variables, http_problems, misplaced, uploads, with_implied_stream
from pytest_klaus.flow.requests import HttpDefaults, RequestBlock
from pytest_klaus.flow.shape import convert
from pytest_klaus.flow.source import Node, parse_documents, read_text
from pytest_klaus.flow.templated_schema import TemplatedSchema
from pytest_klaus.language.schema_templates import has_templates

if TYPE_CHECKING:
    from pytest_klaus.flow.schemas import SchemaLoader

MAX_CHAIN = 50
_TEMPLATED_KEYS: tuple[str, ...] = ("request", "sse", "ws", "capture", "assert", "retry")
_TEMPLATED_KEYS += ("with", "vars", "forEach", "while", "maxLoops", "collect")


@dataclass(frozen=True, eq=False, repr=False)
class Flow:
    """A valid flow. Its steps have `use` resolved and their schemas compiled."""

    path: Path
    written: FlowDefinition
    steps: list[Step]
    needs: list["Flow"]
    rows: list[Row]
    step_variables: dict[str, frozenset[str]]
    # The variables that an `always` step cannot do without: not those that it reads with `default` or `is defined`.
    step_requirements: dict[str, frozenset[str]]
    # The variables that its steps, its `vars` and its settings read.
    variables: frozenset[str]
    secret_names: frozenset[str]
    # The variables that its own steps capture, and those that the flows it needs capture.
    captured: frozenset[str]
    # The flow that each `flow` step runs, by the step's name.
    inner: dict[str, "Flow"]
    # Counted from 1, if its file has several.
    number_in_file: int | None = None

    @classmethod
    def without_steps(cls, path: Path, name: str) -> "Flow":
        nothing = frozenset[str]()
        return cls(path, FlowDefinition(name=name, steps=[]), [], [], [], {}, {}, nothing, nothing, nothing, {})

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def called(self) -> list[str]:
        """The fixtures that its own `call` steps name."""
        return [step.call for step in self.steps if step.call]

    @cached_property
    def with_inner(self) -> list["Flow"]:
        """Itself, and each flow that runs inside it at any depth."""
        return list(dict.fromkeys([self, *(flow for inner in self.inner.values() for flow in inner.with_inner)]))


class Loader:
    """Reads each file of one project once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.rows: Callable[[Path], list[Row]] = cache(load_rows)
        self._loaded: dict[Path, list[Flow] | DefinitionError] = {}
        self._loading: list[Path] = []

    @cached_property
    def schemas(self) -> "SchemaLoader":
        from pytest_klaus.flow.schemas import SchemaLoader

        return SchemaLoader(self.project)

    def load(self, path: Path, text: str | None = None) -> list[Flow]:
        """`text` stands in for the file's."""
        if path not in self._loaded:
            self._loading.append(path)
            try:
                self._loaded[path] = self._read(path, read_text(path) if text is None else text)
            except DefinitionError as error:
                self._loaded[path] = error
            finally:
                self._loading.pop()
        if isinstance(loaded := self._loaded[path], DefinitionError):
            raise DefinitionError(loaded.problems)
        return loaded

    def _read(self, path: Path, text: str) -> list[Flow]:
        problems: list[Problem] = []
        documents = parse_documents(text, path, problems)
        flows, lines = [], dict[str, int]()
        for number, node in enumerate(documents, 1):
            if flow := _FlowReader(self, path, problems).read(node, number if len(documents) > 1 else None):
                flows.append(flow)
            name = node.value.get("name") if isinstance(node.value, dict) else None
            if name and name.typed and (first := lines.setdefault(name.typed, name.line)) != name.line:
                problems.append(Problem(name.place, f'the flow on line {first + 1} is also named "{name.typed}"'))
        if problems:
            raise DefinitionError(problems)
        return flows

    def load_named(self, written: str, key: str) -> Flow:
        """The flow that the file being loaded names under `key`. Raises ValueError if it cannot be reached."""
        path = self.project.file(written, self._loading[-1].parent)
        if path in self._loading:
            cycle = " -> ".join(file.name for file in [*self._loading[self._loading.index(path) :], path])
            raise ValueError(f'"{key}" forms a cycle: {cycle}')
        if len(self._loading) >= MAX_CHAIN:
            raise ValueError(f'"{key}" is nested deeper than the limit of {MAX_CHAIN} files')
        flow, *more = self.load(path)
        if more:
            raise ValueError(f'"{key}" takes a file of one flow, and "{written}" has {len(more) + 1}')
        return flow


class _FlowReader:
    def __init__(self, loader: Loader, path: Path, problems: list[Problem]) -> None:
        self._loader = loader
        self._path = path
        self._problems = problems
        self._step_variables: dict[str, frozenset[str]] = {}
        self._secret_names: set[str] = set()
        self._step_requirements: dict[str, frozenset[str]] = {}
        self._inner: dict[str, Flow] = {}

    def read(self, node: Node, number_in_file: int | None) -> Flow | None:
        """None if the file has a problem."""
        written = convert(node, FlowDefinition, "a flow", self._problems)
        if written is None:
            return None
        if written.http:
            self._problems += http_problems(written.http)
            list(named_variables(written.http.node, self._problems))
        self._secret_names.update(written.secrets, credential_variables(written.http))
        self._problems += rules.name_problems(written, "vars")
        variables = frozenset(named_variables(written.written("vars"), self._problems))
        variables |= frozenset(named_variables(written.written("http"), []))
        needs = self._needs(written)
        earlier = EarlierSteps(name for needed in needs for name in needed.captured)
        cleanup = cleanup_start(written.steps)
        for index, step in enumerate(written.steps):
            if index == cleanup:
                earlier.end_listening()
            resolved = self._step(step, written.http)
            reads = self._step_variables[step.name]
            self._problems += earlier.problems(step, reads, knows_captures=len(needs) == len(written.needs))
            earlier.add(resolved)
        earlier.end_listening()
        rows = self._rows(written)
        if self._problems:
            return None
        return Flow(
            self._path,
            written,
            [*earlier.steps.values()],
            needs,
            rows,
            self._step_variables,
            self._step_requirements,
            variables.union(*self._step_variables.values()),
            frozenset(self._secret_names),
            frozenset(earlier.captured),
            self._inner,
            number_in_file,
        )

    @contextmanager
    def _noting(self, node: Node) -> Iterator[None]:
        """Turns what goes wrong with the file named at `node` into problems."""
        try:
            yield
        except ValueError as error:
            self._problems.append(Problem(node.place, str(error)))
        except DefinitionError as error:
            self._problems += error.problems

    def _needs(self, written: FlowDefinition) -> list[Flow]:
        needs = []
        nodes = {node.typed: node for node in written.node.value["needs"].value} if written.needs else {}
        for name in written.needs:
            with self._noting(nodes[name]):
                needed = self._loader.load_named(name, "needs")
                if needed.rows:
                    raise ValueError(f'"{name}" has data rows, so there is no one set of captures to take from it')
                needs.append(needed)
        return needs

    def _rows(self, written: FlowDefinition) -> list[Row]:
        if isinstance(written.data, list):
            return rows_of(written.node.value["data"], self._problems)
        if written.data:
            with self._noting(written.node.value["data"]):
                return self._loader.rows(self._loader.project.file(written.data, self._path.parent))
        return []

    def _step(self, written: Step, defaults: HttpDefaults | None) -> Step:
        self._problems += rules.step_problems(written)
        nodes = [node for key, node in written.node.value.items() if key in _TEMPLATED_KEYS]
        nodes += [written.node.value["if"]] if written.has_expression_as_condition else []
        variables = {name for node in nodes for name in named_variables(node, self._problems)}
        step, optional = written, set[str]()
        if written.always:
            optional = variables - {name for node in nodes for name in named_variables(node, [], required_only=True)}
        if step.checks:
            step = replace(step, checks=self._with_schema(step.checks))
        if step.retry and step.retry.abort_if:
            step = replace(step, retry=replace(step.retry, abort_if=self._with_schema(step.retry.abort_if)))
        if step.request:
            self._check_uploads(step.request)
            self._secret_names.update(credential_variables(step.request))
            step = with_implied_stream(step, defaults)
        elif step.use:
            with self._noting(step.node.value["use"]):
                used = self._loader.load_named(step.use, "use")
                step = self._with_used(step, used)
                variables.update(*used.step_variables.values())
                self._secret_names |= used.secret_names
        elif step.flow:
            with self._noting(step.node.value["flow"]):
                variables |= self._inner_flow(step, self._loader.load_named(step.flow, "flow"))
        if not written.flawed and (step.kind != "check" or not step.use):
            self._problems += rules.kind_problems(written, step.kind)
        if (step.request or step.ws) and not (written.flawed and step.kind == "http"):
            self._problems += misplaced(written, step.kind, step.request, defaults)
            if step.collect:
                self._problems += misplaced(_collect_as_capture(written), step.kind, step.request, defaults)
        self._step_variables[step.name] = frozenset(variables)
        if written.always:
            self._step_requirements[step.name] = frozenset(variables - optional)
        return step

    def _inner_flow(self, step: Step, inner: Flow) -> set[str]:
        """Returns the caller's variables that it reads."""
        if inner.written.data:
            raise ValueError(f'"{step.flow}" has data rows; to run it for each of several values, use "forEach"')
        self._inner[step.name] = inner
        self._secret_names |= inner.secret_names
        read = {name.partition(".")[0] for name in inner.variables}.union(inner.written.vars)
        for name in step.arguments.keys() - read:
            # With a misspelt name under `with`, the inner flow would silently use its default.
            for meant in (known for known in inner.written.vars.keys() - step.arguments if is_slip_of(name, known)):
                place = step.node.value["with"].value[name].key_place
                self._problems.append(
                    Problem(place, f'"{step.flow}" has no use for "{name}"', f'did you mean "{meant}"?')
                )
        own = {*step.arguments, *inner.captured, *(name for other in inner.steps for name in other.own_names)}
        return {name for name in inner.variables if name.partition(".")[0] not in own}

    def _with_schema(self, block: Assertions) -> Assertions:
        if (written := block.body_schema) is not None:
            with self._noting(block.node.value["bodySchema"]):
                place, loader = block.place("bodySchema"), self._loader.schemas
                if isinstance(written, dict) and has_templates(written):
                    return replace(block, body_schema=TemplatedSchema(written, place, loader))
                return replace(block, body_schema=loader.load(written, place))
        return block

    def _check_uploads(self, request: RequestBlock) -> None:
        for node, name in uploads(request):
            with self._noting(node):
                self._loader.project.upload(name, self._path)

    def _with_used(self, step: Step, used: Flow) -> Step:
        if len(used.steps) != 1 or used.steps[0].request is None:
            raise ValueError(f'"{step.use}" must be a flow of exactly one HTTP or SSE step')
        source = used.steps[0]
        if used.written.vars or source.is_loop:
            raise ValueError(f'"{step.use}" has "vars" or a loop, which "use" would leave behind; write "flow" instead')
        checks = self._joined(source.checks, step.checks) if source.checks and step.checks else None
        checks, variables = checks or source.checks or step.checks, source.vars | step.vars
        return replace(
            step, request=source.request, sse=source.sse, checks=checks, vars=variables, todo=source.todo + step.todo
        )

    def _joined(self, used: Assertions, own: Assertions) -> Assertions:
        joined = {}
        for field in (field for field in fields(Assertions) if field.name not in BOOKKEEPING):
            theirs, ours = getattr(used, field.name), getattr(own, field.name)
            if isinstance(theirs, list) and field.name != "status":
                joined[field.name] = theirs + ours
            elif theirs is not None:
                joined[field.name] = theirs
                if ours is not None:
                    other: Place = used.place(field.encode_name)
                    message = f'"{field.encode_name}" is also asserted on line {other.line} of {other.file.name}'
                    self._problems.append(Problem(own.place(field.encode_name), message, "keep one of the two"))
        return replace(own, node=replace(own.node, value=used.node.value | own.node.value), **joined)


def _collect_as_capture(step: Step) -> Step:
    """The step with its `collect` as a `capture`, so that the same rules check both."""
    node = replace(step.node, value={"capture": step.node.value["collect"]})
    return Step(node=node, name=step.name, capture=step.collect)
