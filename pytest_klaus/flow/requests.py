"""The model of what a step sends, and of what it captures."""

from typing import Annotated, Any, Literal

from msgspec import UNSET

from pytest_klaus.flow.assertions import ItemMatch, NotEmpty
from pytest_klaus.flow.definition import Count, Definition, Limit, Milliseconds, Name, OneTemplate
from pytest_klaus.model.records import doc

ClientAuth = Literal["basic", "rawBasic", "form"]
Format = Literal["json", "ndjson", "xml", "html"]
Headers = dict[str, str | Annotated[list[str], NotEmpty]] | OneTemplate
Fields = dict[str, str | list[str] | None]
Parameters = Fields | OneTemplate


class BasicAuth(Definition, frozen=True, kw_only=True):
    """A name and a password, for HTTP Basic or Digest."""

    username: Annotated[str, doc("The user's name.")]
    password: Annotated[str, doc("The password; always masked.")]


class BearerAuth(Definition, frozen=True, kw_only=True):
    """A bearer token."""

    token: Annotated[Name, doc("The token; always masked.")]


class OAuth2(Definition, frozen=True, kw_only=True):
    """A token that is fetched for a client or for a user, and reused until it expires."""

    grant: Annotated[Literal["client_credentials", "password"], doc("The grant type.")]
    token_url: Annotated[Name, doc("Where to ask for the token.")]
    username: Annotated[Name | None, doc("The user's name, for the password grant.")] = None
    password: Annotated[Name | None, doc("The user's password; always masked.")] = None
    client_id: Annotated[Name | None, doc("The client's id. Optional for the password grant.")] = None
    client_secret: Annotated[Name | None, doc("The client's secret; always masked.")] = None
    scope: Annotated[str | None, doc("The scopes to ask for, separated by spaces.")] = None
    audience: Annotated[str | None, doc("The API that the token is for.")] = None
    client_auth: Annotated[
        ClientAuth | None,
        doc("How to send the id and secret: basic (percent-encoded), rawBasic or form. Default: basic, then form."),
    ] = None
    params: Annotated[dict[str, str | list[str]], doc("Further fields of the token request.")] = {}


class Auth(Definition, frozen=True):
    """One way to authenticate."""

    basic: Annotated[BasicAuth | None, doc("HTTP Basic.")] = None
    digest: Annotated[BasicAuth | None, doc("HTTP Digest: the request is sent again after the server's 401.")] = None
    bearer: Annotated[BearerAuth | None, doc("A bearer token.")] = None
    oauth2: Annotated[OAuth2 | None, doc("An OAuth2 token.")] = None


AuthChoice = Annotated[Literal["none"] | Auth | None, doc("none, or one of basic, digest, bearer and oauth2.")]


class HttpDefaults(Definition, frozen=True):
    """Settings for every step."""

    follow_redirects: Annotated[bool | None, doc("Whether to follow redirects. Default: false.")] = None
    max_redirects: Annotated[Count | None, doc("How many redirects to follow. Default: 10.")] = None
    redirect_as_get: Annotated[
        bool | None, doc("Whether a 301 or 302 is followed with GET after any method, as in Postman. Default: false.")
    ] = None
    cookies: Annotated[bool | None, doc("Whether the flow keeps a cookie jar. Default: false.")] = None
    max_response_bytes: Annotated[Limit | None, doc("The largest decoded response. Default: 100 MiB.")] = None
    auth: AuthChoice = None
    headers: Annotated[Headers, doc("Headers for every step; a step's own replace them.")] = {}
    timeout_ms: Annotated[Milliseconds | None, doc("The deadline of each exchange. Default: 30000.")] = None


class GraphQL(Definition, frozen=True, kw_only=True):
    """A GraphQL operation."""

    query: Annotated[Name, doc("The query or mutation.")]
    variables: Annotated[dict[str, Any] | None, doc("Its variables.")] = None
    operation_name: Annotated[Name | None, doc("Which of the query's operations to run.")] = None


class Part(Definition, frozen=True):
    """A part of a multipart body: a file, a text with a type, or JSON."""

    file: Annotated[Name | None, doc("A file's path, beside the flow or from the working directory.")] = None
    text: Annotated[str | None, doc("Text, in place of file.")] = None
    json: Annotated[Any, doc("A value to send as JSON, in place of file.")] = UNSET
    filename: Annotated[str | None, doc("The name to send. Default: a file's own, else none.")] = None
    content_type: Annotated[Name | None, doc("The type to send. Default: JSON's, or guessed from the name.")] = None


class RequestBlock(Definition, frozen=True, kw_only=True):
    """An HTTP request."""

    method: Annotated[Name | None, doc("The method, in any case. POST if left out beside graphql.")] = None
    url: Annotated[Name, doc("An http or https URL.")]
    headers: Annotated[Headers, doc("Request headers. A list repeats one.")] = {}
    query: Annotated[
        Parameters, doc("Merged into the URL's query, replacing equal keys. A list repeats a key; null sends it bare.")
    ] = {}
    body: Annotated[Any, doc("Text is sent as it is, anything else as JSON.")] = UNSET
    graphql: Annotated[GraphQL | None, doc("A GraphQL operation, in place of body.")] = None
    form: Annotated[Parameters | None, doc("A URL-encoded form, in place of body. A list repeats a key.")] = None
    multipart: Annotated[
        dict[str, str | Part | Annotated[list[str | Part], NotEmpty]] | None,
        doc("A multipart form. A list repeats a part."),
    ] = None
    body_file: Annotated[Name | None, doc("A file to send as the body.")] = None
    auth: AuthChoice = None
    timeout_ms: Annotated[Milliseconds | None, doc("The deadline of the whole exchange. Default: 30000.")] = None
    parse_as: Annotated[Format | None, doc("How checks and captures read the body. Default: by its type.")] = None
    follow_redirects: Annotated[bool | None, doc("Whether this step follows redirects. Default: as in http.")] = None
    cookies: Annotated[bool | None, doc("Whether this step uses the flow's cookie jar. Default: as in http.")] = None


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

    path: Annotated[Name | None, doc("A JSONPath into the body.")] = None
    header: Annotated[Name | None, doc("A response header.")] = None
    cookie: Annotated[Name | None, doc("A cookie that the response set, or that is in the jar.")] = None
    regex: Annotated[Name | None, doc("A regular expression searched in the header or cookie, else the body.")] = None
    group: Annotated[Count | Name | None, doc("The regex's group. Default: the first, else the whole match.")] = None
    xpath: Annotated[Name | None, doc("An XPath into an XML or HTML body.")] = None
    status: Annotated[bool | None, doc("true captures the HTTP status.")] = None
    received: Annotated[Name | None, doc("A JSONPath over the list of events' or messages' data.")] = None
    default: Annotated[Any, doc("The value if there is nothing to capture. Without it, that is an error.")] = UNSET


def source_of(capture: str | Capture) -> str | Capture:
    """`{path: $.id}` reads the same as the plain text `$.id`."""
    return capture if isinstance(capture, str) else capture.path or capture
