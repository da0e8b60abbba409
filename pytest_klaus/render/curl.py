"""curl commands for a POSIX shell. No recorded value can end its quoting, start an option or name a file to read."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from pytest_klaus.base import lazy
from pytest_klaus.base.urls import HEADERS_FOR_ANY_ORIGIN, form_text, one_by_one, quote_target
from pytest_klaus.base.values import ABSENT, as_text, compact
from pytest_klaus.model.identity import flow_id, step_id
from pytest_klaus.model.records import MASK, JsonObject, RecordedRequest, StepRecord, header_value
from pytest_klaus.render.exchange import content_type, missing_body
from pytest_klaus.render.text import CI_COMMAND

_TOKEN = lazy.pattern(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_ORIGIN = lazy.pattern(r"(?s)^([^/]*//[^/?#]*).*")
# In -F, curl would read parameters such as `headers=@FILE` after a media type as its own options.
_MEDIA_TYPE = lazy.pattern(r"[\w.+-]+/[\w.+-]+(?:; ?(?!headers=|filename=|encoder=|type=)[\w-]+=[\w.-]+)*", re.A | re.I)
# A longer body would pass the system's limit on one argument.
_MAX_ARGUMENT_BYTES = 30_000


def curl_script(run: Iterable[tuple[StepRecord, bool]]) -> Iterator[str]:
    """`run` pairs each record with whether to export it. The others are read only to see which flows got cookies."""
    yield "#!/bin/sh\n"
    given_cookies = set()
    for record, is_wanted in run:
        flow = flow_id(record).title
        if is_wanted and record.request:
            lines = curl_lines(record, may_lack_cookies=flow in given_cookies)
            yield "\n".join(["", _comment(f"{flow} / {step_id(record).title}"), *lines, ""])
        if may_set_cookies(record) and not record.source:
            given_cookies.add(flow)


def may_set_cookies(record: StepRecord) -> bool:
    """History does not keep the headers of a redirect, and a login often sets its cookie in one."""
    headers = record.response.headers if record.response else {}
    return record.redirects is not None or header_value(headers, "set-cookie") is not None


def curl_lines(record: StepRecord, *, may_lack_cookies: bool = False) -> list[str]:
    """Shell comments on what history lacks, then the command, unless curl cannot repeat the step."""
    request = record.request
    assert request is not None
    method, url = request.method, request.url
    if record.kind == "call":
        return [_comment("A call of a Python function: curl cannot repeat it.")]
    if record.kind == "ws":
        return [_comment("A WebSocket step: curl cannot repeat it.")]
    parts = re.match(r"(https?://[^/?#]*)([^#]*)", url, re.IGNORECASE)
    if not (parts and _TOKEN.fullmatch(method)) or MASK in method:
        return [_comment("The recorded method or URL is masked or invalid: curl cannot repeat this step.")]
    notes = ["Put the real values in place of ***."] if MASK in compact(request.as_json()) else []
    notes += ["Cookies from the jar of the flow, if it keeps one, are not in history."] if may_lack_cookies else []
    data, body_words = _body(request, notes)
    method_words = _method_words(method, has_body=bool(body_words))
    words = ["curl", "-sS", *method_words, *_redirect_words(record, request, notes, names_method="-X" in method_words)]
    words += ["--path-as-is"] if "%2e" in parts[2].lower() else []
    words += ["-N", "--max-time", str(math.ceil(record.duration_ms / 1000) + 1)] if record.kind == "sse" else []
    origin = quote(parts[1], safe="%/:[]@!$&'()*+,;=", errors="replace")
    words += ["--globoff"] if re.search(r"[\[\]]", origin) else []
    words.append(shlex.quote(origin + quote_target(parts[2])))
    words += [*_header_words(request, record.kind, notes), *body_words]
    pipe = f"{_printf(data)} | " if data is not None else ""
    # A "##[" is always inside single quotes here, so '' hides it from a CI system without changing what is sent.
    return [*map(_comment, notes), CI_COMMAND.sub(r"\1''[", pipe + " ".join(words))]


def _method_words(method: str, *, has_body: bool) -> list[str]:
    """Omits -X where curl picks the method itself: with -X, it would not switch to GET on a redirect."""
    if method == "HEAD" and not has_body:
        return ["--head", "-o", "/dev/null"]
    return [] if method == ("POST" if has_body else "GET") else ["-X", shlex.quote(method)]


def _redirect_words(record: StepRecord, request: RecordedRequest, notes: list[str], *, names_method: bool) -> list[str]:
    """Adds -L only if curl would then send nothing that the flow did not. Otherwise adds a note on why not."""
    if not record.redirects:
        return []
    # Two masked origins may differ though they look alike.
    home, *targets = (_ORIGIN.sub(r"\1", url) for url in (request.url, *record.redirects))
    leaves_origin = MASK in home or any(target != home for target in targets)
    has_own_headers = "@" in home or not HEADERS_FOR_ANY_ORIGIN.issuperset(map(str.lower, request.headers))
    if names_method:
        reason = f"curl would send {request.method} to every target, even after a 303"
    elif leaves_origin and has_own_headers:
        reason = "curl would take headers of the step to another origin"
    elif record.status == "error":
        reason = "the flow may have refused the last target"
    else:
        notes.append("Unlike a flow with a jar, curl does not send on the cookies that a redirect sets.")
        if request.method == "POST":
            notes.append(
                "If a redirect turns the POST into a GET, curl keeps the Content headers that the flow dropped."
            )
        return ["-L"]
    notes.append(f"This stops at the first redirect, since {reason}.")
    notes += [f"The flow was sent on to {url}" for url in record.redirects]
    return []


def _header_words(request: RecordedRequest, kind: str, notes: list[str]) -> Iterator[str]:
    headers = dict(request.headers)
    if kind == "sse" and header_value(headers, "accept") is None:
        headers["Accept"] = "text/event-stream"
    for name, given in one_by_one(headers):
        value = as_text(given).strip(" \t\r\n")
        if name.lower() == "authorization" and value == f"Digest {MASK}":
            yield f"--digest -u '{MASK}:{MASK}'"
        elif not _TOKEN.fullmatch(name) or re.search(r"[\0\r\n]", value):
            notes.append("A header that cannot be sent is left out.")
        elif name.lower() != "content-length" and (value or name.lower() != "cookie"):
            line = f"{name}: {value}" if value else f"{name};"
            data = line.encode("latin-1" if max(line) <= "\xff" else "utf-8", "replace")
            if "\x80" <= max(line) <= "\xff":
                notes.append(f"{name} is in Latin-1 here. The flow sent what it captured from a UTF-8 header as UTF-8.")
            yield "-H " + (shlex.quote(line) if line.isascii() and line.isprintable() else f'"$({_printf(data)})"')
    if header_value(headers, "accept-encoding") is not None:
        yield "--compressed"
    if request.body is not ABSENT and request.body_kind is None and header_value(headers, "content-type") is None:
        # An empty value stops curl from adding its default Content-Type, which is that of a form.
        yield f"-H 'Content-Type: {content_type(request) or ''}'".replace(": '", ":'")


def _body(request: RecordedRequest, notes: list[str]) -> tuple[bytes | None, list[str]]:
    """What to pipe into curl, if anything, and the arguments for the body."""
    body, kind = request.body, request.body_kind
    if body is ABSENT:
        notes += ["The body is not in history."] if missing_body(request) or kind else []
        return None, []
    if kind == "file" and isinstance(body, dict):
        notes.append(f"The uploaded file {as_text(body.get('file'))} is not in history: add it with --data-binary.")
        return None, []
    if kind == "multipart" and isinstance(body, dict):
        return None, list(_form_words(body, notes))
    text = form_text(body, safe="*") if kind == "form" and isinstance(body, dict) else as_text(body)
    data = text.encode("utf-8", "replace")
    if text.isprintable() and len(data) <= _MAX_ARGUMENT_BYTES:
        return None, ["--data-raw", shlex.quote(text)]
    return data, ["--data-binary", "@-"]


def _form_words(fields: JsonObject, notes: list[str]) -> Iterator[str]:
    for name, part in one_by_one(fields):
        if not isinstance(part, dict):
            yield f"--form-string {_word(f'{name}={as_text(part)}')}"
        elif "text" not in part and "json" not in part:
            notes.append(f"The upload {name}, the file {as_text(part.get('file'))}, is not in history: add it with -F.")
        elif "=" in name or not _MEDIA_TYPE.fullmatch(media_type := as_text(part.get("contentType", "text/plain"))):
            notes.append(f"The part {name} is left out: curl cannot be given its name or its type.")
        else:
            # In double quotes, curl gives no meaning to a leading @ or < or to a semicolon.
            spec = _in_quotes(compact(part["json"]) if "json" in part else as_text(part["text"]))
            spec += f";filename={_in_quotes(as_text(part['filename']))}" if "filename" in part else ""
            spec += f";type={media_type}" if "contentType" in part else ""
            yield f"-F {_word(f'{name}={spec}')}"


def _in_quotes(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _word(text: str) -> str:
    return shlex.quote(text) if text.isprintable() else f'"$({_printf(text.encode("utf-8", "replace"))})"'


def _printf(data: bytes) -> str:
    """A command that writes `data`, spelt in characters that are safe to paste."""
    spelt = re.sub(rb"[^ -&(-\[\]-~]|!", lambda match: b"\\0%03o" % match[0][0], data)
    return f"printf %b '{spelt.decode()}'"


def _comment(text: str) -> str:
    """An interactive zsh runs comments as commands, so they hold nothing that a shell would act on."""
    return "# " + re.sub(r"[^\w .,:/@+*#-]", "_", text)
