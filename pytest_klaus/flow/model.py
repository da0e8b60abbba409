"""The model of a flow file. Validation and the editor schema both derive from it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from pytest_klaus.flow.assertions import Assertions, NotEmpty
from pytest_klaus.flow.definition import Definition, Limit, Name
from pytest_klaus.flow.requests import Capture, HttpDefaults, RequestBlock, Sse, WebSocket
from pytest_klaus.model.records import doc

StepKind = Literal["http", "sse", "ws", "flow", "call", "check"]


class Retry(Definition, frozen=True, kw_only=True):
    """Further attempts after a failure or an error."""

    count: Annotated[int, Meta(ge=1, le=100), doc("How many further attempts.")]
    interval_ms: Annotated[int, Meta(ge=0, le=2**31 - 1), doc("The pause between attempts.")] = 1000
    abort_if: Annotated[Assertions | None, doc("When all of this holds, stop trying and fail.")] = None


class Step(Definition, frozen=True, kw_only=True):
    """One exchange and its checks."""

    name: Annotated[Name, doc("Unique within the flow.")]
    description: Annotated[str, doc("For the reader.")] = ""
    request: Annotated[RequestBlock | None, doc("An HTTP, GraphQL or SSE request.")] = None
    sse: Annotated[Sse | None, doc("Reads the response as an event stream.")] = None
    ws: Annotated[WebSocket | None, doc("A WebSocket connection.")] = None
    use: Annotated[Name | None, doc("The path of a one-step flow whose request and assertions to take.")] = None
    flow: Annotated[Name | None, doc("The path of a flow whose steps run here. Its captures are the body.")] = None
    call: Annotated[Name | None, doc("A pytest fixture whose value is called. Its result is the body.")] = None
    arguments: Annotated[dict[str, Any], doc("Variables for the flow, or keyword arguments for the call.")] = field(
        default={}, name="with"
    )
    vars: Annotated[
        dict[str, Any], doc("Variables for this step alone, evaluated in order before each iteration.")
    ] = {}
    for_each: Annotated[list[Any] | Name | None, doc("One iteration for each item of a list.")] = None
    item_name: Annotated[Name, doc("The variable that holds the item.")] = field(default="item", name="as")
    loop_condition: Annotated[Name | None, doc("Further iterations for as long as this holds.")] = field(
        default=None, name="while"
    )
    max_loops: Annotated[Limit, doc("A while that would exceed this is an error.")] = 1000
    collect: Annotated[dict[str, Name | Capture], doc("As capture, but each is a list over all iterations.")] = {}
    background: Annotated[bool, doc("Open the stream, and let the flow go on while it listens.")] = False
    wait: Annotated[Name | Annotated[list[Name], NotEmpty] | None, doc("Background steps to wait for first.")] = None
    capture: Annotated[dict[str, Name | Capture], doc("Variables for later steps: a JSONPath or a source each.")] = {}
    checks: Annotated[Assertions | None, doc("What must hold of the response.")] = field(default=None, name="assert")
    todo: Annotated[list[Name], doc("Checks that are still to be written. Until then, the step cannot pass.")] = []
    condition: Annotated[
        Name | None,
        doc("Run only if this holds: {{ a condition }}, or steps.NAME.status or captures.NAME ==/!= a literal."),
    ] = field(default=None, name="if")
    retry: Annotated[Retry | None, doc("Try again after a failure or an error.")] = None
    continue_on_error: Annotated[bool, doc("Go on after this step fails. The flow still fails.")] = False
    always: Annotated[bool, doc("Run even after a failure, for cleanup.")] = False

    @property
    def kind(self) -> StepKind:
        if self.request:
            return "sse" if self.sse else "http"
        return "ws" if self.ws else "flow" if self.flow else "call" if self.call else "check"

    @property
    def is_loop(self) -> bool:
        return self.for_each is not None or self.loop_condition is not None

    @property
    def own_names(self) -> set[str]:
        """The variables that exist only within one of its iterations."""
        return {*self.vars, *([] if self.for_each is None else [self.item_name])}

    @property
    def awaited(self) -> list[str]:
        return [self.wait] if isinstance(self.wait, str) else self.wait or []

    @property
    def has_expression_as_condition(self) -> bool:
        return self.condition is not None and self.condition.lstrip().startswith("{{")


class FlowDefinition(Definition, frozen=True, kw_only=True):
    """A klaus flow: API steps that run in order, as one test."""

    name: Annotated[Name, doc("The name in test ids and in history.")]
    description: Annotated[str, doc("For the reader.")] = ""
    env: Annotated[Name | None, doc("The environment to use unless the command line names one.")] = None
    tags: Annotated[list[Name], doc("For selecting flows; each is also a pytest marker.")] = []
    needs: Annotated[list[Name], doc("Paths of flows that run first, once, and whose captures it can use.")] = []
    data: Annotated[
        Name | Annotated[list[dict[str, Any]], NotEmpty] | None,
        doc("One test per row: the path of a CSV, JSON or YAML file, or a list of rows."),
    ] = None
    vars: Annotated[dict[str, Any], doc("Variables, evaluated in order as the flow starts.")] = {}
    fixtures: Annotated[list[Name], doc("pytest fixtures whose values become variables.")] = []
    secrets: Annotated[list[Name], doc("Variables of any source whose values are masked.")] = []
    http: Annotated[HttpDefaults | None, doc("Settings for every step; they override the configuration's.")] = None
    steps: Annotated[list[Step], NotEmpty, doc("The steps, in order.")]


def cleanup_start(steps: list[Step]) -> int:
    """The index of the first of the `always` steps that end a flow, or else the number of steps."""
    return next((index + 1 for index in reversed(range(len(steps))) if not steps[index].always), 0)
