"""Tells whether a step's request, as written in its flow, has been edited."""

import zlib
from collections.abc import Iterable

from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.source import Node
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets

_KEYS_BESIDE_THE_REQUEST = ("ws", "call", "flow", "with", "vars", "forEach")
# Up to this many secrets, searching for each is quicker than masking the text.
_FEW_SECRETS = 50


def request_hash(call_chain: Iterable[tuple[Flow, Step]], inputs: str, secrets: Secrets) -> str:
    """`call_chain` is the calling steps, then the step itself. `inputs` is all else that decides the request."""
    texts = [inputs]
    for flow, step in call_chain:
        nodes = [block.node for block in (step.request, flow.written.http) if block]
        nodes += map(step.node.value.get, _KEYS_BESIDE_THE_REQUEST)
        if flow.written.vars:
            read = {name.partition(".")[0] for name in flow.step_variables[step.name]}
            nodes += [node for name, node in flow.written.node.value["vars"].value.items() if name in read]
        for node in filter(None, nodes):
            _add_written(node, texts)
    # A hash of the unmasked text would help to guess a password that is written in the flow.
    text, known = "\n".join(texts), secrets.known()
    if len(known) > _FEW_SECRETS or any(map(text.__contains__, known)):
        text = mask_text(text, secrets)
    return f"{zlib.crc32(text.encode('utf-8', 'surrogatepass')):08x}"


def _add_written(node: Node, texts: list[str]) -> None:
    """Layout, comments and the order of keys make no difference."""
    value = node.value
    if type(value) is str:
        texts.append(value)
    elif type(value) is dict:
        for key in sorted(value):
            if key != "timeoutMs":
                texts.append(key)
                if type(member := value[key].value) is str:
                    texts.append(member)
                else:
                    _add_written(value[key], texts)
    elif type(value) is list:
        for item in value:
            texts.append("-")
            _add_written(item, texts)
    else:
        texts.append(f"={value}")
