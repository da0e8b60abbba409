"""Writes flows and environments as a person would lay them out.

Leans on PyYAML's `choose_scalar_style` and `increase_indent`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from pytest_klaus.base.digits import Digits
from pytest_klaus.base.values import compact
from pytest_klaus.importers.credentials import Credentials
from pytest_klaus.importers.draft import DraftFlow, DraftStep, Loss
from pytest_klaus.importers.names import title
from pytest_klaus.importers.placeholders import as_template, map_texts

_WIDTH = 110
_NUMBER = re.compile(r"[-+]?(?:\.?[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?|0o[0-7]+)\Z")
_ODD = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_DOCUMENT_END = re.compile(r"(?m)^\.\.\.\n\Z")
_MAX_CODE_LINES = 12


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return '"' if style == "'" and not re.search(r'["\\]', self.event.value) else style  # type: ignore[union-attr]


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = '"' if _ODD.search(text) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:float", compact(number))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, _number)
_Dumper.add_representer(Digits, _number)
# PyYAML follows YAML 1.1, so it would not quote a string such as 1e3, which YAML 1.2 reads as a number.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-+.0123456789"))


def _one_line_width(node: yaml.Node, depth: int) -> float:
    if isinstance(node, yaml.ScalarNode):
        return _WIDTH if node.style == "|" else len(node.value) + 2
    children = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
    return _WIDTH if depth == 0 else 2 + sum(_one_line_width(child, depth - 1) + 1 for child in children)


def _lay_out(node: yaml.Node, indent: int, used: int) -> None:
    """A short and shallow mapping or list goes on one line. `used` is how much of the line its key takes."""
    if not isinstance(node, yaml.CollectionNode):
        return
    is_table = isinstance(node, yaml.SequenceNode) and any(isinstance(item, yaml.MappingNode) for item in node.value)
    node.flow_style = not is_table and indent + used + _one_line_width(node, 2) < _WIDTH
    for child in () if node.flow_style else node.value:
        key, value = child if isinstance(child, tuple) else (None, child)
        _lay_out(value, indent + 2, len(key.value) if key else 0)


def yaml_block(mapping: dict[str, Any], margin: str = "") -> str:
    node = _Dumper(None, sort_keys=False).represent_data(mapping)  # type: ignore[arg-type]
    _lay_out(node, len(margin), _WIDTH)
    text: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=2**30)
    return "".join(margin + line if line != "\n" else line for line in re.findall(r".*\n", _DOCUMENT_END.sub("", text)))


def _templates(value: Any) -> Any:
    return map_texts(value, as_template, as_template)


def shown(loss: Loss, credentials: Credentials) -> Loss:
    """The loss with its credentials masked."""
    place, message = map(credentials.masked, (loss.place, loss.message))
    return loss._replace(place=place, message=message, code=credentials.masked_code(loss.code))


def comments(losses: Iterable[Loss], credentials: Credentials, margin: str = "") -> str:
    def lines() -> Iterator[str]:
        for loss in dict.fromkeys(losses):
            place, message, text, _ = shown(loss, credentials)
            yield f"Not imported ({place}): {message}"
            code = text.splitlines()
            yield from (f"  {line[:200]}" for line in code[:_MAX_CODE_LINES])
            yield from ["  ..."] * (len(code) > _MAX_CODE_LINES)

    return "".join(f"{margin}# {_ODD.sub(' ', line.replace(chr(10), ' '))}".rstrip() + "\n" for line in lines())


def environment_text(values: dict[str, Any]) -> str:
    return yaml_block(_templates(values)) if values else ""


def _todo(step: DraftStep, credentials: Credentials) -> list[str]:
    left_out = (shown(loss, credentials) for loss in step.losses if loss.is_check)
    return list(dict.fromkeys(title(loss.code or loss.message) for loss in left_out))


def step_text(step: DraftStep, todo: Sequence[str] = ()) -> str:
    head = {"name": step.name} | ({"description": step.description} if step.description else {})
    parts = {
        "ws" if step.is_websocket else "request": step.request,
        "capture": step.captures,
        "assert": step.assertions,
    }
    written = head | _templates({key: part for key, part in parts.items() if part})
    written |= ({"todo": _templates(list(todo))} if todo else {}) | (step.options if step.request else {})
    return "  - " + yaml_block(written, "    ").removeprefix("    ")


def head_text(flow: DraftFlow, environment: str | None, needs: list[str]) -> str:
    plain = {"name": flow.name, "description": flow.description, "env": environment, "tags": flow.tags, "needs": needs}
    keys = plain | {"secrets": flow.secrets, "vars": _templates(flow.variables), "http": _templates(flow.http)}
    return yaml_block({key: value for key, value in keys.items() if value}) + "steps:\n"


def flow_text(flow: DraftFlow, environment: str | None, needs: list[str], credentials: Credentials) -> str:
    texts = [head_text(flow, environment, needs)]
    # A script that many steps inherit is quoted only above the first.
    quoted: set[Loss] = set()
    for step in flow.steps:
        texts.append(comments((loss for loss in step.losses if loss not in quoted), credentials, "  "))
        todo = _todo(step, credentials)
        if step.request or todo:
            texts.append(step_text(step if step.request else DraftStep(step.place, step.name), todo))
        quoted.update(loss for loss in step.losses if loss.code)
    return "".join(texts)


def share_settings(flow: DraftFlow) -> None:
    """Moves what the steps have in common to the flow's `http`."""
    requests = [step.request for step in flow.request_steps]
    if any(step.is_websocket for step in flow.request_steps):
        return
    if requests and all(request.get("followRedirects") for request in requests):
        flow.http["followRedirects"] = True
        for request in requests:
            del request["followRedirects"]
    if len(requests) < 2:
        return
    shared = {
        name: value
        for name, value in requests[0].get("headers", {}).items()
        if name.lower() != "authorization" and all(other.get("headers", {}).get(name) == value for other in requests)
    }
    for request in requests if shared else ():
        flow.http["headers"] = shared
        request["headers"] = {name: value for name, value in request["headers"].items() if name not in shared}
        if not request["headers"]:
            del request["headers"]
    for key, off in (("auth", "none"), ("followRedirects", False)):
        commonest, times = Counter(compact(request.get(key)) for request in requests).most_common(1)[0]
        value = next(request.get(key) for request in requests if compact(request.get(key)) == commonest)
        if value and times > 1:
            flow.http[key] = value
            for request in requests:
                if request.setdefault(key, off) == value:
                    del request[key]
