"""The model of a flow file. Validation and the editor schema both derive from it."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, field

from pytest_klaus.flow.assertions import Assertions, ItemMatch, NotEmpty
from pytest_klaus.flow.definition import Count, Definition, Limit, Milliseconds, Name
from pytest_klaus.records import doc

StepKind = Literal["http", "sse", "ws"]
ClientAuth = Literal["basic", "rawBasic", "form"]
Headers = dict[str, str]
Parameters = dict[str, str | list[str]]


class BasicAuth(Definition, frozen=True, kw_only=True):
    """HTTP Basic credentials."""

    username: Annotated[str, doc("The user's name.")]
    password: Annotated[str, doc("The password; always masked.")]


class BearerAuth(Definition, frozen=True, kw_only=True):
    """A bearer token."""

    token: Annotated[Name, doc("The token; always masked.")]


class OAuth2(Definition, frozen=True, kw_only=True):
    """A token fetched with the client credentials grant and reused until it expires."""

    grant: Annotated[Literal["client_credentials"], doc("The grant type.")]
    token_url: Annotated[Name, doc("Where to ask for the token.")]
    client_id: Annotated[Name, doc("The client's id.")]
    client_secret: Annotated[Name, doc("The client's secret; always masked.")]
    scope: Annotated[str | None, doc("The scopes to ask for, separated by spaces.")] = None
    audience: Annotated[str | None, doc("The API that the token is for.")] = None
    client_auth: Annotated[
        ClientAuth | None,
        doc("How to send the id and secret: basic (percent-encoded), rawBasic or form. Default: basic, then form."),
    ] = None


class Auth(Definition, frozen=True):
    """One way to authenticate."""

    basic: Annotated[BasicAuth | None, doc("HTTP Basic.")] = None
    bearer: Annotated[BearerAuth | None, doc("A bearer token.")] = None
    oauth2: Annotated[OAuth2 | None, doc("OAuth2 client credentials.")] = None


AuthChoice = Annotated[Literal["none"] | Auth | None, doc("none, or one of basic, bearer and oauth2.")]


class HttpDefaults(Definition, frozen=True):
    """Settings for every step."""

    follow_redirects: Annotated[bool | None, doc("Whether to follow redirects. Default: false.")] = None
    max_redirects: Annotated[Count | None, doc("How many redirects to follow. Default: 10.")] = None
    cookies: Annotated[bool | None, doc("Whether the flow keeps a cookie jar. Default: false.")] = None
    max_response_bytes: Annotated[Limit | None, doc("The largest decoded response. Default: 100 MiB.")] = None
    auth: AuthChoice = None
    headers: Annotated[Headers, doc("Headers for every step; a step's own replace them.")] = {}
    timeout_ms: Annotated[Milliseconds | None, doc("The deadline of each exchange. Default: 30000.")] = None


class GraphQL(Definition, frozen=True, kw_only=True):
    """A GraphQL operation."""

    query: Annotated[Name, doc("The query or mutation.")]
    variables: Annotated[dict[str, Any] | None, doc("Its variables.")] = None


class Upload(Definition, frozen=True, kw_only=True):
    """A file in a multipart body."""

    file: Annotated[Name, doc("Its path, beside the flow or from the working directory.")]
    filename: Annotated[str | None, doc("The name to send. Default: the file's own.")] = None
    content_type: Annotated[Name | None, doc("The type to send. Default: guessed from the name.")] = None


class RequestBlock(Definition, frozen=True, kw_only=True):
    """An HTTP request."""

    method: Annotated[Name | None, doc("The method, in any case. POST if left out beside graphql.")] = None
    url: Annotated[Name, doc("An http or https URL.")]
    headers: Annotated[Headers, doc("Request headers.")] = {}
    query: Annotated[Parameters, doc("Merged into the URL's query, replacing equal keys. A list repeats a key.")] = {}
    body: Annotated[Any, doc("Text is sent as it is, anything else as JSON.")] = UNSET
    graphql: Annotated[GraphQL | None, doc("A GraphQL operation, in place of body.")] = None
    form: Annotated[Parameters | None, doc("A URL-encoded form, in place of body. A list repeats a key.")] = None
    multipart: Annotated[dict[str, str | Upload] | None, doc("A multipart form of texts and files.")] = None
    body_file: Annotated[Name | None, doc("A file to send as the body.")] = None
    auth: AuthChoice = None
    timeout_ms: Annotated[Milliseconds | None, doc("The deadline of the whole exchange. Default: 30000.")] = None


class Sse(Definition, frozen=True):
    """When to stop reading an event stream."""

    max_events: Annotated[Limit, doc("Stop after this many events.")] = 100
    max_duration_ms: Annotated[Milliseconds, doc("Stop after this long.")] = 10_000
    until: Annotated[ItemMatch | None, doc("Stop at the first event that matches; fail if none does.")] = None


class ScriptLine(Definition, frozen=True):
    """One move in a WebSocket conversation."""

    send: Annotated[Any, doc("A message: text as it is, anything else as JSON.")] = UNSET
    expect: Annotated[ItemMatch | None, doc("Wait for a message that matches; fail if none comes.")] = None


class WebSocket(Definition, frozen=True, kw_only=True):
    """A WebSocket connection."""

    url: Annotated[Name, doc("A ws or wss URL.")]
    headers: Annotated[Headers, doc("Headers of the handshake.")] = {}
    subprotocols: Annotated[list[Name], doc("The subprotocols to offer.")] = []
    send: Annotated[list[Any], doc("Messages to send: text as it is, anything else as JSON.")] = []
    script: Annotated[list[ScriptLine], NotEmpty, doc("Sends and expectations in order, in place of send.")] = []
    max_messages: Annotated[Limit, doc("Stop after this many messages.")] = 100
    max_duration_ms: Annotated[Milliseconds, doc("Stop after this long.")] = 10_000
    until: Annotated[ItemMatch | None, doc("Stop at the first message that matches; fail if none does.")] = None


class Capture(Definition, frozen=True):
    """Where a variable's value comes from."""

    header: Annotated[Name | None, doc("A response header.")] = None
    cookie: Annotated[Name | None, doc("A cookie that the response set, or that is in the jar.")] = None
    regex: Annotated[Name | None, doc("A regular expression searched in the body.")] = None
    group: Annotated[Count | Name | None, doc("The regex's group. Default: the first, else the whole match.")] = None
    status: Annotated[bool | None, doc("true captures the HTTP status.")] = None
    received: Annotated[Name | None, doc("A JSONPath over the list of events' or messages' data.")] = None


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
    capture: Annotated[dict[str, Name | Capture], doc("Variables for later steps: a JSONPath or a source each.")] = {}
    checks: Annotated[Assertions | None, doc("What must hold of the response.")] = field(default=None, name="assert")
    condition: Annotated[
        Name | None, doc("Run only if steps.NAME.status or captures.NAME is (==) or is not (!=) a literal.")
    ] = field(default=None, name="if")
    retry: Annotated[Retry | None, doc("Try again after a failure or an error.")] = None
    continue_on_error: Annotated[bool, doc("Go on after this step fails. The flow still fails.")] = False
    always: Annotated[bool, doc("Run even after a failure, for cleanup.")] = False

    @property
    def kind(self) -> StepKind:
        return "ws" if self.ws else "sse" if self.sse else "http"


class FlowDefinition(Definition, frozen=True, kw_only=True):
    """A klaus flow: API steps that run in order, as one test."""

    name: Annotated[Name, doc("The name in test ids and in history.")]
    description: Annotated[str, doc("For the reader.")] = ""
    env: Annotated[Name | None, doc("The environment to use unless the command line names one.")] = None
    tags: Annotated[list[Name], doc("For selecting flows; each is also a pytest marker.")] = []
    needs: Annotated[list[Name], doc("Paths of flows that run first, once, and lend their captures.")] = []
    data: Annotated[
        Name | Annotated[list[dict[str, Any]], NotEmpty] | None,
        doc("One test per row: the path of a CSV, JSON or YAML file, or a list of rows."),
    ] = None
    fixtures: Annotated[list[Name], doc("pytest fixtures whose values become variables.")] = []
    secrets: Annotated[list[Name], doc("Variables of any source whose values are masked.")] = []
    http: Annotated[HttpDefaults | None, doc("Settings for every step; they override the configuration's.")] = None
    steps: Annotated[list[Step], NotEmpty, doc("The steps, in order.")]
