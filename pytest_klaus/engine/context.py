"""What the steps of one flow's execution share."""

import copy
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.request.auth import Authorizer
from pytest_klaus.engine.request.method_overrides import query_fields, unsafe_override
from pytest_klaus.engine.request.url_secrets import learn_credentials
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import number
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.requests import Auth, HttpDefaults
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.transport.address import Address, split_proxy_url
from pytest_klaus.transport.client import Client, Transports
from pytest_klaus.transport.cookies import Jar
from pytest_klaus.transport.headers import readable
from pytest_klaus.transport.messages import DEFAULT_MAX_BYTES, DEFAULT_TIMEOUT_MS, ConnectionSettings

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps

_DEFAULT_MAX_REDIRECTS = 10


class Context:
    """The flow's `http` overrides the configuration's key by key."""

    def __init__(
        self,
        case: Case,
        scope: Scope,
        shared: "Shared",
        *,
        read_only: bool,
        inner: Sequence[HttpDefaults | None] = (),
        apps: "Apps | None" = None,
    ) -> None:
        """`inner` has the settings of the flows that run as steps, outermost first."""
        layers = [settings for settings in (case.config.http, case.flow.written.http, *inner) if settings]
        self._inner = inner
        self.apps = apps

        def setting(name: str, default: Any) -> Any:
            return next((value for layer in reversed(layers) if (value := getattr(layer, name)) is not None), default)

        self.case = case
        self.scope = scope
        self.secrets = shared.secrets
        self.authorizer = shared.authorizer
        self.read_only = read_only
        self.header_layers = [layer.headers for layer in layers]
        self.auth: Auth | str | None = setting("auth", None)
        self._timeout_ms: int = setting("timeout_ms", DEFAULT_TIMEOUT_MS)
        self._max_bytes: int = setting("max_response_bytes", DEFAULT_MAX_BYTES)
        self._jar = Jar()
        self._keeps_cookies: bool = setting("cookies", False)
        self._follows_redirects: bool = setting("follow_redirects", False)
        self._max_redirects: int = setting("max_redirects", _DEFAULT_MAX_REDIRECTS)
        self._shared = shared
        self._client: Client | None = None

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
        context = Context(
            self.case, scope, self._shared, read_only=self.read_only, inner=[*self._inner, settings], apps=self.apps
        )
        context._jar = self._jar
        return context

    def refuse(self, what: str) -> NoReturn:
        """Raises the error for a request that a read-only environment does not allow."""
        name = self.case.environment.name
        raise StepError(f'the environment "{name}" is protected as readonly: {what} needs --allow-protected')

    def captured_text(self, wire_text: str) -> str:
        """A header's or a cookie's value as a capture holds it. That it came as UTF-8 is remembered."""
        text = readable(wire_text)
        if text != wire_text:
            self._shared.utf8_captures.setdefault(self.case, set()).add(text)
        return text

    def note_piece(self, piece: str, captured: str) -> None:
        """Remembers that `piece`, which a regex cut from a captured header, came in the same encoding as the header."""
        as_utf8 = self._shared.utf8_captures.get(self.case, set())
        if captured in as_utf8 and not piece.isascii():
            as_utf8.add(piece)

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
        learn_credentials(address, self.secrets)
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
            learn_credentials(split_proxy_url(proxy), self.secrets)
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
