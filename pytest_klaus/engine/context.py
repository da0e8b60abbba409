"""What the steps of one flow's execution share."""

import copy
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.request.auth import Authorizer, Tokens
from pytest_klaus.engine.request.method_overrides import query_fields, unsafe_override
from pytest_klaus.engine.request.url_secrets import learn_userinfo
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import number
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.requests import Auth, HttpDefaults
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.transport.address import Address, split_proxy_url, split_url
from pytest_klaus.transport.base import DEFAULT_MAX_BYTES, DEFAULT_TIMEOUT_MS, ConnectionSettings
from pytest_klaus.transport.client import Client, Transports
from pytest_klaus.transport.cookies import Jar
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import readable

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps

_DEFAULT_MAX_REDIRECTS = 10


class Python(NamedTuple):
    """What a `call` step takes from the test."""

    fixtures: Mapping[str, Any]
    # Runs a coroutine that the function of the named fixture has given.
    wait: Callable[[str, Awaitable[Any], Stop], Any]
    # Runs the lifespan of the app that the flow is for, since a `call` may need what that sets up.
    start_app: Callable[[Stop], None] | None
    # The Python test that runs the flow, if one does.
    test: str | None


class AppDocuments(Protocol):
    """The app that a watched test has called."""

    def served_at(self, url: str) -> tuple[object, Callable[[], str]] | None:
        """The app, and a function that gives its answer or raises StepError. None if the URL is not the app's."""


class Context:
    def __init__(
        self,
        case: Case,
        param: str | None,
        scope: Scope,
        shared: "Shared",
        python: Python,
        apps: "Apps | None",
        *,
        read_only: bool,
    ) -> None:
        self.case = case
        self.flow_id = case.id(param)
        self.scope = scope
        self.python = python
        self.apps = apps
        self.secrets = shared.secrets
        self.authorizer = shared.authorizer
        self.read_only = read_only
        # Set if the requests are those of a Python test.
        self.watched: AppDocuments | None = None
        # What was captured from a cookie or a credential header, in case a `flow` step passes it on.
        self.hidden_captures: set[str] = set()
        # Fixtures and apps may make a user anew for each test, who then needs another token.
        self.user_tokens: Tokens | None = {} if apps or case.fixture_names else None
        self._jar = Jar()
        self._shared = shared
        self._client: Client | None = None
        self._use([*case.shared_http, case.flow.written.http])

    def _use(self, settings: Iterable[HttpDefaults | None]) -> None:
        """Each overrides those before it, key by key."""
        layers = self._layers = [*filter(None, settings)]

        def setting(name: str, default: Any) -> Any:
            return next((value for layer in reversed(layers) if (value := getattr(layer, name)) is not None), default)

        self.header_layers = [layer.headers for layer in layers]
        self.auth: Auth | str | None = setting("auth", None)
        self._timeout_ms: int = setting("timeout_ms", DEFAULT_TIMEOUT_MS)
        self._max_bytes: int = setting("max_response_bytes", DEFAULT_MAX_BYTES)
        self._keeps_cookies: bool = setting("cookies", False)
        self._follows_redirects: bool = setting("follow_redirects", False)
        self.redirects_as_get: bool = setting("redirect_as_get", False)
        self._max_redirects: int = setting("max_redirects", _DEFAULT_MAX_REDIRECTS)

    # Templates in these are filled for each step, as those in the headers are.
    @property
    def timeout_ms(self) -> int:
        return number(self._timeout_ms, self.scope)

    @property
    def max_bytes(self) -> int:
        return number(self._max_bytes, self.scope)

    def max_redirects(self, follows: bool | None) -> int | None:
        """None if redirects are not followed. `follows` is the step's own choice, if it makes one."""
        return number(self._max_redirects, self.scope) if _chosen(follows, self._follows_redirects) else None

    def jar(self, keeps_cookies: bool | None) -> Jar | None:
        return self._jar if _chosen(keeps_cookies, self._keeps_cookies) else None

    def with_scope(self, scope: Scope) -> "Context":
        """A copy for a step that has variables of its own."""
        context = copy.copy(self)
        context.scope = scope
        return context

    def for_inner_flow(self, settings: HttpDefaults | None, scope: Scope) -> "Context":
        context = self.with_scope(scope)
        context._use([*self._layers, settings])
        context._client = None
        return context

    def refuse(self, what: str) -> NoReturn:
        """Raises the error for a request that a read-only environment does not allow."""
        name = self.case.environment.name
        raise StepError(f'the environment "{name}" is protected as readonly: {what} needs --allow-protected')

    def note_encoding(self, captured: Any, exchange: Exchange) -> None:
        """Remembers which parts of a capture from a header or a cookie came as UTF-8."""
        if isinstance(captured, str) and not captured.isascii():
            response = exchange.response
            lines = [*chain(*response.header_values.values()), *response.set_cookies, *exchange.cookies.values()]
            texts = (text for line in lines if (text := readable(line)) != line)
            parts = {min(text, captured, key=len) for text in texts if text in captured or captured in text}
            self._shared.utf8_captures.setdefault(self.case, set()).update(parts)

    def wire_text(self, value: str, template: str) -> str:
        """A header is sent as Latin-1, but a capture that `template` has put into it goes back as it came."""
        if value.isascii():
            return value
        captured = (self._shared.utf8_captures.get(case, ()) for case in self.case.with_needs())
        texts = [text for text in set().union(*captured) if text in value and text not in template]
        pattern = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
        return re.sub(pattern, lambda match: match[0].encode().decode("latin-1"), value) if texts else value

    def client(self) -> Client:
        """Made at first use, so that a template in the configuration fails as a step's error."""
        if self._client is None:
            allowed_hosts = self.case.config.guard.allowed_hosts
            self._client = Client(
                self._shared.transports, self._connection_settings(), allowed_hosts, self._inspect, self.apps
            )
        return self._client

    def _inspect(self, address: Address) -> None:
        """Runs before every request: the step's own, a redirect or a token request."""
        learn_userinfo(address, self.secrets)
        if self.read_only and (override := unsafe_override(query_fields(address.url))):
            self.refuse(override)

    def _connection_settings(self) -> ConnectionSettings:
        config = self.case.config
        if config.http is None:
            return ConnectionSettings()
        tls = config.http.tls
        ca, cert, key = (name and str(config.file(self.scope.text(name))) for name in (tls.ca, tls.cert, tls.key))
        proxy = config.http.proxy and self.scope.text(config.http.proxy)
        if proxy:
            learn_userinfo(split_proxy_url(proxy), self.secrets)
        return ConnectionSettings(proxy, ca, cert, key, tls.insecure)


def _chosen(own: bool | None, default: bool) -> bool:
    return default if own is None else own


class Shared:
    """What outlives a flow: connections and OAuth2 tokens, but never a cookie jar."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.authorizer = Authorizer(secrets)
        self.transports = Transports()
        # Captures from headers that came as UTF-8. They are sent back as UTF-8, also by flows that need this one.
        self.utf8_captures: dict[Case, set[str]] = {}

    def close(self) -> None:
        self.transports.close()


def default_urls(apps: "Apps", case: Case, scope: Scope) -> dict[str, str]:
    """`baseUrl` and `wsUrl` for an app in this process. Empty if the flow is meant for a server."""
    given = {name for name in ("baseUrl", "wsUrl") if scope.has(name) or name in case.flow.written.vars}
    if not given:
        return {"baseUrl": apps.base_url, "wsUrl": "ws" + apps.base_url.removeprefix("http")}
    if "baseUrl" in given:
        return {}
    if _leads_to(apps, case, scope):
        return {"baseUrl": apps.base_url}
    if "baseUrl" in case.flow.variables:
        scope.warnings.append("baseUrl does not default to klaus_app, since wsUrl names a server; set both or neither")
    return {}


def _leads_to(apps: "Apps", case: Case, scope: Scope) -> bool:
    try:
        url = scope.text("{{wsUrl}}") if scope.has("wsUrl") else str(case.flow.written.vars["wsUrl"])
        return apps.transport(split_url(url, "ws")) is not None
    except StepError:
        return False
