"""An operation's security requirement, as `auth` and as fields of its request."""

from typing import Any, NamedTuple
from urllib.parse import urljoin

from pytest_klaus.base.values import as_text, compact
from pytest_klaus.features.openapi.document import Document, Operation
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.importers.draft import Draft
from pytest_klaus.importers.placeholders import placeholder


class Security(NamedTuple):
    auth: dict[str, Any] | None
    # Each with its place, such as `header`, its name and its value.
    fields: list[tuple[Any, str, str]]
    losses: list[str]


def _requirement(document: Document, operation: Operation) -> Element | None:
    """The first of the choices."""
    owner = operation.element if operation.element.has("security") else document.root
    return next((choice for choice in owner["security"] if choice.value), None)


def requirement_key(document: Document, operation: Operation) -> str:
    """Equal for operations that authenticate alike, and empty for one that does not."""
    return compact(found.value) if (found := _requirement(document, operation)) else ""


def read_security(document: Document, operation: Operation, draft: Draft, base: str, usual_base: str) -> Security:
    """`base` is the operation's base URL, and `usual_base` that of the environment."""
    auth, fields, losses = None, [], []
    for required in _requirement(document, operation) or ():
        scheme = document.root["components"]["securitySchemes"][required.key]
        kind, http_scheme = scheme["type"].value, as_text(scheme["scheme"].value).lower()
        grants = [name for name in ("clientCredentials", "password") if scheme["flows"][name]["tokenUrl"].value]

        def ask(name: str) -> str:
            return draft.credentials.ask_for(name, f"the security scheme {required.key}")  # noqa: B023

        if kind == "apiKey":
            fields.append((scheme["in"].value, name := as_text(scheme["name"].value), ask(name)))
        elif kind == "http" and http_scheme in ("basic", "digest"):
            auth = {http_scheme: {"username": draft.define("username", "user"), "password": ask("password")}}
        elif kind == "oauth2" and grants:
            url = urljoin(f"{base}/", as_text(scheme["flows"][grants[0]]["tokenUrl"].value))
            if base == usual_base and url.startswith(f"{base}/"):
                url = placeholder("baseUrl") + url.removeprefix(base)
            if grants[0] == "password":
                grant = {"grant": "password", "tokenUrl": url}
                grant |= {"username": draft.define("username", "user"), "password": ask("password")}
            else:
                grant = {"grant": "client_credentials", "tokenUrl": url}
                grant |= {"clientId": draft.define("clientId", "client"), "clientSecret": ask("clientSecret")}
            scopes = " ".join(as_text(scope.value) for scope in required)
            auth = {"oauth2": grant | ({"scope": scopes} if scopes else {})}
        elif kind in ("oauth2", "openIdConnect") or http_scheme == "bearer":
            auth = {"bearer": {"token": ask("token")}}
        elif kind == "http":
            fields.append(("header", "Authorization", f"{as_text(scheme['scheme'].value)} {ask('token')}"))
        else:
            losses.append(f"the security scheme {required.key} is not carried over")
    return Security(auth, fields, losses)
