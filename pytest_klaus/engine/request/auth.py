"""Turns an `auth` block into an Authorization header. Its credentials become secrets."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote_plus

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import form_text
from pytest_klaus.base.values import as_number, brief, parse_json
from pytest_klaus.engine.request.bodies import render_parameters
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.requests import Auth, BasicAuth, ClientAuth, OAuth2
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.exchange import Response
from pytest_klaus.transport.address import basic_authorization, split_url
from pytest_klaus.transport.base import Authenticator, Request, Transport
from pytest_klaus.transport.client import Client
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.http import fetch

# A token is renewed this long before it expires, or a tenth of its life before if that is less.
_EXPIRY_MARGIN_SECONDS = 30
_MAX_TOKEN_BYTES = 2**20
# RFC 6749 has every server take Basic, but some read the credentials only from the form.
_DEFAULT_WAYS: tuple[ClientAuth, ...] = ("basic", "form")
_ERRORS_ABOUT_THE_GRANT = ("invalid_scope", "invalid_target", "invalid_grant", "unsupported_grant_type")


class _Grant(NamedTuple):
    url: str
    client_id: str
    client_secret: str
    # The name and password, for the password grant.
    user: tuple[str, str] | None
    scope: str
    audience: str
    client_auth: ClientAuth | None
    # The further fields of the token request, form-encoded.
    params: str


# Each with the time at which to renew it.
Tokens = dict[tuple[Transport, _Grant], tuple[str, float]]


class _Reply(NamedTuple):
    way: ClientAuth
    status: int
    fields: dict[str, Any]

    @property
    def is_about_the_grant(self) -> bool:
        return self.fields.get("error") in _ERRORS_ABOUT_THE_GRANT

    @property
    def words(self) -> str:
        reasons = (brief(self.fields[key]) for key in ("error", "error_description", "detail") if key in self.fields)
        return ", ".join([f"status {self.status}", *reasons])


class TokenClient(NamedTuple):
    """What a token request takes from its step. An in-process app that raises adds to `tracebacks`."""

    client: Client
    timeout_ms: int
    stop: Stop
    tracebacks: list[str]
    # Where the tokens of users are kept, if not for the whole run.
    user_tokens: Tokens | None


class Authorizer:
    """Keeps the OAuth2 tokens of one run."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._tokens: Tokens = {}
        self._locks: defaultdict[_Grant, threading.Lock] = defaultdict(threading.Lock)

    def header(self, auth: Auth, scope: Scope, token_client: TokenClient) -> str:
        if auth.basic:
            return self._basic(scope.text(auth.basic.username), self._secret(scope.text(auth.basic.password)))
        if auth.bearer:
            return f"Bearer {self._secret(scope.text(auth.bearer.token))}"
        assert auth.oauth2 is not None
        grant = self._grant(auth.oauth2, scope)
        with _asking(grant):
            key = token_client.client.transport(split_url(grant.url)), grant
        tokens = token_client.user_tokens if grant.user and token_client.user_tokens is not None else self._tokens
        with self._locks[grant]:
            token, renew_at = tokens.get(key, ("", 0))
            if time.monotonic() >= renew_at:
                token, _ = tokens[key] = self._fetch(grant, token_client)
        return f"Bearer {token}"

    def digest(self, written: BasicAuth, scope: Scope, on_answer: Callable[[], None]) -> Authenticator:
        from pytest_klaus.transport.digest import Digest

        def keep_secret(proof: str) -> None:
            self._secrets.add(proof)
            on_answer()

        return Digest(scope.text(written.username), self._secret(scope.text(written.password)), keep_secret).answer

    def _secret(self, text: str) -> str:
        self._secrets.add_named(text)
        return text

    def _basic(self, username: str, password: str) -> str:
        header = basic_authorization(username, password)
        self._secrets.add(header.removeprefix("Basic "))
        return header

    def _grant(self, written: OAuth2, scope: Scope) -> _Grant:
        secret = self._secret(scope.text(written.client_secret)) if written.client_secret else ""
        user = None
        if written.username and written.password:
            user = scope.text(written.username), self._secret(scope.text(written.password))
        extras = scope.text(written.scope or ""), scope.text(written.audience or "")
        url, params = scope.url(written.token_url), form_text(render_parameters(written.params, scope))
        return _Grant(url, scope.text(written.client_id or ""), secret, user, *extras, written.client_auth, params)

    def _fetch(self, grant: _Grant, token_client: TokenClient) -> tuple[str, float]:
        asked_at = time.monotonic()
        replies = []
        ways = _DEFAULT_WAYS if grant.client_secret or not grant.user else _DEFAULT_WAYS[1:]
        for way in [grant.client_auth] if grant.client_auth else ways:
            response = Response(tracebacks=token_client.tracebacks)
            with _asking(grant):
                fetch(
                    token_client.client, self._request(grant, way, token_client.timeout_ms), response, token_client.stop
                )
                fields = parse_json(response.text)
            replies.append(reply := _Reply(way, response.status, fields if isinstance(fields, dict) else {}))
            # A second try with a wrong password would bring a lock-out nearer.
            if reply.status not in (400, 401) or (grant.user and reply.is_about_the_grant):
                break
        if reply.status // 100 != 2:
            raise StepError(f"the OAuth2 token request to {grant.url} was refused: {_refusal(grant, replies)}")
        token = reply.fields.get("access_token")
        if not (token and isinstance(token, str)):
            raise StepError(f"the answer to the OAuth2 token request to {grant.url} has no access_token")
        life = as_number(reply.fields.get("expires_in"))
        life = 2**31 if life is None else max(min(life, 2**31), 0)
        return self._secret(token), asked_at + life - min(_EXPIRY_MARGIN_SECONDS, life / 10)

    def _request(self, grant: _Grant, way: ClientAuth, timeout_ms: int) -> Request:
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        form = {"grant_type": "client_credentials", "scope": grant.scope, "audience": grant.audience}
        if grant.user:
            form |= {"grant_type": "password", "username": grant.user[0], "password": grant.user[1]}
        if way == "form":
            form |= {"client_id": grant.client_id, "client_secret": grant.client_secret}
        elif way == "basic":
            headers["Authorization"] = self._basic(quote_plus(grant.client_id), quote_plus(grant.client_secret))
        else:
            headers["Authorization"] = self._basic(grant.client_id, grant.client_secret)
        given = {name for name, _ in parse_qsl(grant.params, keep_blank_values=True)}
        own = form_text({name: value for name, value in form.items() if value and name not in given})
        body = "&".join(filter(None, [own, grant.params])).encode()
        return Request("POST", grant.url, headers, body, timeout_ms, _MAX_TOKEN_BYTES)


def _refusal(grant: _Grant, replies: list[_Reply]) -> str:
    """The error for refused token requests. It prefers the try in which the server recognised the client."""
    telling = [reply for reply in replies if reply.is_about_the_grant]
    shown = telling or replies
    if len({reply.words for reply in shown}) == 1:
        words = shown[0].words
    else:
        words = "; ".join(f"{reply.words} (with clientAuth: {reply.way})" for reply in shown)
    was_encoded = any(quote_plus(text) != text for text in (grant.client_id, grant.client_secret))
    if was_encoded and not telling and replies[0].way == "basic" and replies[0].status in (400, 401):
        return f"{words}; if the server does not percent-decode Basic credentials, set clientAuth: rawBasic"
    return words


@contextmanager
def _asking(grant: _Grant) -> Iterator[None]:
    try:
        yield
    except StepError as error:
        raise StepError(f"the OAuth2 token request to {grant.url} failed: {error}") from None
