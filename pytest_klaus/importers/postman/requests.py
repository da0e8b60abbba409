"""The request that Postman sends for an item."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_klaus.base.values import as_text, compact
from pytest_klaus.importers.draft import Draft, Unsupported
from pytest_klaus.importers.placeholders import placeholder, rewritten
from pytest_klaus.importers.postman.variables import PostmanVariables
from pytest_klaus.importers.requests import FORM, JSON, Pairs, form_fields, request, text_part

_WITHOUT_BODY = ("GET", "HEAD", "COPY", "PURGE", "UNLOCK")
_RAW_TYPES = {"json": JSON, "xml": "application/xml", "html": "text/html", "javascript": "application/javascript"}
_JSON_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+")|//.*|/\*(?s:.*?)\*/')
_SUPPORTED_SETTINGS = (
    "followRedirects",
    "followOriginalHttpMethod",
    "maxRedirects",
    "disableCookies",
    "disableBodyPruning",
    "disabledSystemHeaders",
)


class ScriptHeader(NamedTuple):
    """A header that a pre-request script adds."""

    name: str
    value: str
    # For `upsert`: it takes the place of the last header of this name.
    replaces: bool


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def text(value: Any) -> str:
    return "" if value is None else as_text(value)


def enabled(entries: Any) -> Iterator[dict[str, Any]]:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and not entry.get("disabled") and entry.get("enabled") is not False:
            yield entry


def raw_body(written: dict[str, Any]) -> str | None:
    """The text that is sent, before its variables are filled in."""
    body = mapping(written.get("body"))
    if body.get("mode") != "raw" or body.get("disabled"):
        return None
    is_json = mapping(mapping(body.get("options")).get("raw")).get("language") == "json"
    return _JSON_COMMENT.sub(lambda match: match[1] or "", text(body.get("raw"))) if is_json else text(body.get("raw"))


class RequestReader:
    def __init__(self, variables: PostmanVariables, draft: Draft) -> None:
        self._variables, self._draft, self._step = variables, draft, variables.step

    def _text(self, value: Any) -> str:
        return self._variables.text(text(value))

    def _pairs(self, entries: Any) -> Pairs:
        return [(self._text(entry.get("key")), self._text(entry.get("value"))) for entry in enabled(entries)]

    def _headers(self, written: Any, added: list[ScriptHeader]) -> Pairs:
        if isinstance(written, str):
            split = (line.partition(":") for line in written.splitlines() if not line.startswith("//"))
            written = [{"key": name.strip(), "value": value} for name, _, value in split]
        entries = list(map(mapping, written)) if isinstance(written, list) else []
        for name, value, replaces in added:
            # Postman fills in the `{{variables}}` of a script's header too, so it is read like the others.
            entry = {"key": name, "value": value}
            same = [at for at, other in enumerate(entries) if text(other.get("key")).lower() == name.lower()]
            if replaces and same:
                # As in Postman, a disabled header stays disabled.
                entries[same[-1]] = entries[same[-1]] | entry
            else:
                entries.append(entry)
        return [(name, value) for name, value in self._pairs(entries) if name]

    def read(
        self, written: dict[str, Any], auth: dict[str, Any], behaviour: dict[str, Any], added: list[ScriptHeader]
    ) -> dict[str, Any]:
        method = self._text(text(written.get("method")) or "GET")
        method = rewritten(method, str.upper)
        headers = self._headers(written.get("header"), added)
        url = self._url(written.get("url"))
        body: dict[str, Any] = {}
        if method not in _WITHOUT_BODY or behaviour.get("disableBodyPruning"):
            body, implied = self._body(mapping(written.get("body")))
            if "multipart" in body:
                headers = [pair for pair in headers if pair[0].lower() != "content-type" or "multipart/" in pair[1]]
            is_implied = not mapping(behaviour.get("disabledSystemHeaders")).get("content-type")
            if implied and is_implied and not any(name.lower() == "content-type" for name, _ in headers):
                headers.append(("Content-Type", implied))
        url, headers, scheme = self._authorized(auth, url, headers)
        settings = self._redirects(method, behaviour)
        settings |= {"cookies": False} if behaviour.get("disableCookies") else {}
        if type(most := behaviour.get("maxRedirects")) is int and most >= 0:
            self._variables.flow.http["maxRedirects"] = most
        for name, value in behaviour.items():
            if name not in _SUPPORTED_SETTINGS and bool(value) != (name == "strictSSL"):
                self._step.lose(f"the setting {name} is not carried over")
        # Postman puts a variable's text into JSON as it is, so one that holds \\n gives a line break.
        is_text = self._variables.has_escapes(raw_body(written) or "")
        return request(method, url, headers, body, scheme, is_text=is_text) | settings

    def _redirects(self, method: str, behaviour: dict[str, Any]) -> dict[str, Any]:
        if behaviour.get("followRedirects") is False:
            return {}
        if method not in ("GET", "HEAD") and behaviour.get("followOriginalHttpMethod"):
            self._step.lose("redirects are not followed, since a flow would not keep the method for each of them")
            return {}
        if method not in ("GET", "HEAD", "POST"):
            self._variables.flow.http["redirectAsGet"] = True
        return {"followRedirects": True}

    def _url(self, url: Any) -> str:
        written = _url_text(url).strip() if isinstance(url, dict) else text(url).strip()
        if not written:
            raise Unsupported("it has no URL")
        is_whole = re.match(r"\w+://", self._variables.start_of(written)) or re.match(r"\{\{[^{}]*\}\}://", written)
        return self._text(written if is_whole else f"http://{written}")

    def _body(self, body: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        """The body's key and value, and the Content-Type that Postman adds for it."""
        mode = text(body.get("mode"))
        content = None if body.get("disabled") else body.get(mode)
        if not content and mode in ("", "none", "raw", "urlencoded", "formdata", "file", "graphql"):
            return {}, None
        if mode == "raw":
            language = text(mapping(mapping(body.get("options")).get("raw")).get("language"))
            return {"body": self._text(raw_body({"body": body}))}, _RAW_TYPES.get(language, "text/plain")
        if mode == "urlencoded":
            if isinstance(content, str):
                return {"body": self._text(content)}, FORM
            return {"form": fields} if (fields := form_fields(self._pairs(content), self._step)) else {}, None
        if mode == "formdata":
            parts = form_fields((part for entry in enabled(content) for part in self._parts(entry)), self._step)
            return {"multipart": parts} if parts else {}, None
        if mode == "file":
            file = mapping(content) or {"src": content}
            if file.get("src"):
                return {"bodyFile": self._draft.upload(self._text(file["src"]), self._step)}, None
            return {"body": self._text(file["content"])} if file.get("content") else {}, None
        if mode == "graphql":
            return {"body": self._graphql(mapping(content))}, JSON
        raise Unsupported(f'its body has the unknown mode "{mode}"')

    def _parts(self, entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        name = self._text(entry.get("key"))
        typed = {"contentType": self._text(entry["contentType"])} if entry.get("contentType") else {}
        if entry.get("type") != "file":
            yield name, text_part(self._text(entry.get("value")), typed)
            return
        sources = [
            each for each in (entry["src"] if isinstance(entry.get("src"), list) else [entry.get("src")]) if each
        ]
        if not sources:
            self._step.lose(f'no file is chosen for the part "{name}"')
        named = {"filename": self._text(entry["fileName"])} if entry.get("fileName") else {}
        for source in sources:
            yield name, {"file": self._draft.upload(self._text(source), self._step)} | named | typed

    def _graphql(self, content: dict[str, Any]) -> str:
        """Builds the JSON as text, since the GraphQL variables may hold an unquoted `{{variable}}`."""
        members = [
            f'"{key}":{compact(self._text(content[key]))}' for key in ("query", "operationName") if content.get(key)
        ]
        if variables := self._text(content.get("variables")).strip():
            members.append(f'"variables":{variables}')
        return f"{{{','.join(members)}}}"

    def _authorized(self, auth: dict[str, Any], url: str, headers: Pairs) -> tuple[str, Pairs, dict[str, Any] | None]:
        kind = text(auth.get("type")) or "noauth"
        self._draft.credentials.hide(auth)
        listed = auth.get(kind)
        given = (
            listed
            if isinstance(listed, dict)
            else {text(each.get("key")): each.get("value") for each in enabled(listed)}
        )

        def setting(key: str) -> str:
            return self._text(given.get(key))

        scheme: dict[str, Any] | None = None
        added: tuple[str, str] | None = None
        in_query = given.get("in") == "query" or given.get("addTokenTo") == "queryParams"
        if kind in ("basic", "digest"):
            scheme = {kind: {"username": setting("username"), "password": setting("password")}}
        elif kind == "bearer":
            scheme = {"bearer": {"token": token}} if (token := setting("token")) else None
        elif kind == "apikey" and (name := setting("key")):
            added = name, self._draft.mark_secret(name, setting("value"), self._step.place)
        elif kind == "oauth2" and (token := setting("accessToken")):
            prefix = text(given.get("headerPrefix", "Bearer")).strip()
            added = ("access_token", token) if in_query else ("Authorization", f"{prefix} {token}")
        elif kind == "oauth2" and given.get("grant_type") == "client_credentials":
            keys = {
                "tokenUrl": "accessTokenUrl",
                "clientId": "clientId",
                "clientSecret": "clientSecret",
                "scope": "scope",
            }
            fields = {ours: setting(theirs) for ours, theirs in keys.items() if given.get(theirs)}
            fields |= {"clientAuth": "form"} if given.get("client_authentication") == "body" else {}
            for missing in (key for key in ("clientId", "clientSecret") if key not in fields):
                fields[missing] = self._draft.credentials.ask_for(missing, self._step.place)
            scheme = {"oauth2": {"grant": "client_credentials"} | fields}
        elif kind == "oauth2":
            self._step.lose("this OAuth2 grant needs a person; get a token, and give it to the flow")
            scheme = {"bearer": {"token": self._draft.credentials.ask_for("token", self._step.place)}}
        elif kind not in ("noauth", "apikey"):
            self._step.lose(f"a flow has no {kind} authentication, so the request is sent without it")
        if added and in_query:
            value = rewritten(
                added[1],
                expression=lambda code: placeholder(f"{code} | urlencode" if code.startswith("env.") else code),
            )
            url += f"{'&' if '?' in url else '?'}{added[0]}={value}"
        elif added:
            headers = [*(header for header in headers if header[0].lower() != added[0].lower()), added]
        return url, headers, scheme


def _url_text(url: dict[str, Any]) -> str:
    """Builds the URL from its parts, as Postman does. `raw` is for display, and includes disabled parameters."""
    if not (url.get("host") or url.get("path")):
        base, mark, query = text(url.get("raw")).partition("?")
    else:
        host, path = url.get("host"), url.get("path")
        base = f"{text(url['protocol'])}://" if url.get("protocol") else ""
        if user := mapping(url.get("auth")):
            base += f"{text(user.get('user'))}:{text(user.get('password'))}@"
        base += ".".join(map(text, host)) if isinstance(host, list) else text(host)
        base += f":{text(url['port'])}" if url.get("port") else ""
        if path:
            segments = (
                [text(mapping(each).get("value", each)) for each in path]
                if isinstance(path, list)
                else [text(path).removeprefix("/")]
            )
            base += "/" + "/".join(segments)
        mark = query = ""
    if isinstance(url.get("query"), list):
        pairs = [_query_pair(entry) for entry in enabled(url["query"])]
        mark, query = "?" * bool(pairs), "&".join(pairs)
    given = {text(each.get("key") or each.get("id")): text(each.get("value")) for each in enabled(url.get("variable"))}
    return re.sub(r"(?<=/):([^/.]+)", lambda found: given.get(found[1]) or found[0], base) + mark + query


def _query_pair(entry: dict[str, Any]) -> str:
    def escaped(value: Any) -> str:
        return (
            text(value).replace("&", "%26").replace("#", "%23").replace(" ", "%20")
            if "{{" not in text(value)
            else text(value)
        )

    name = escaped(entry.get("key")).replace("=", "%3D")
    return name if entry.get("value") is None else f"{name}={escaped(entry['value'])}"
