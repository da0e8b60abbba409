"""Reads what a user gives as the app: WSGI, ASGI, or a mapping of base URLs to those."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.address import Address, split_url

DEFAULT_URL = "http://testserver"


class NotAnApp(Exception):
    """Its text completes "it gave ...", and quotes no value but a base URL's host."""


class AppAtUrl(NamedTuple):
    address: Address
    app: Any
    is_asgi: bool

    @property
    def root_path(self) -> str:
        return self.address.target.rstrip("/")

    @property
    def base_url(self) -> str:
        return self.address.origin.http_url + self.root_path


def apps_in(value: object) -> list[Any]:
    """What the value gives as apps, without checking that they are."""
    return list(value.values()) if _is_mapping(value) else [value]  # type: ignore[attr-defined]


def read(value: Any) -> list[AppAtUrl]:
    if not _is_mapping(value):
        return [AppAtUrl(split_url(DEFAULT_URL), value, _is_asgi(value))]
    found: dict[str, AppAtUrl] = {}
    for url, app in value.items():
        address = _base_address(url)
        try:
            one = AppAtUrl(address, app, _is_asgi(app))
        except NotAnApp as error:
            raise NotAnApp(f"for {address.origin.http_url} {error}") from None
        if found.setdefault(one.base_url, one) is not one:
            raise NotAnApp(f"two apps for {one.base_url}")
    return list(found.values())


def _is_mapping(value: object) -> bool:
    """Some frameworks' apps are mappings too."""
    return isinstance(value, Mapping) and not callable(value)


def _base_address(url: object) -> Address:
    try:
        address = split_url(str(url))
    except StepError:
        address = None
    if address is None or address.userinfo or "?" in address.url or "#" in address.url:
        raise NotAnApp('a mapping with a key that is no base URL such as "http://api.test" or "https://api.test/v2"')
    return address


def _is_asgi(app: Any) -> bool:
    """Goes by the number of arguments, since an ASGI app may be a plain function that returns a coroutine."""
    if not callable(app):
        raise NotAnApp(_described(app))
    try:
        parameters = inspect.signature(app).parameters.values()
    except (TypeError, ValueError):
        parameters = inspect.signature(lambda *_: None).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(p.default is p.empty for p in positional)
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__):
        if required <= 3 and (takes_any or len(positional) >= 3):
            return True
    elif required in (2, 3) or (takes_any and required < 2):
        return required == 3
    if inspect.isroutine(app) or inspect.isclass(app):
        kind = "class" if inspect.isclass(app) else "function"
        raise NotAnApp(f"the {kind} {app.__name__}, which takes other arguments; if it makes the app, call it")
    raise NotAnApp(f"an object of the type {_type_name(app)}, which takes other arguments")


def _described(value: object) -> str:
    if value is None:
        return "None; is a return missing? For no app, give {}"
    if isinstance(value, str):
        return "text; import the app and return it, or put a server's URL into klaus_vars as baseUrl"
    hint = "; give the app, not a client for it" if "Client" in type(value).__name__ else ""
    return f"an object of the type {_type_name(value)}{hint}"


def _type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
