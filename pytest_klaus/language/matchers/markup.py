"""XML and HTML documents, and XPath over them. Only this module imports lxml."""

import math
import time
from functools import cached_property
from typing import Any, NamedTuple

from lxml import etree

from pytest_klaus.base import digits
from pytest_klaus.base.errors import StepError
from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import ABSENT
from pytest_klaus.language.matchers import xpath_syntax
from pytest_klaus.language.matchers.base import Texts

TIMEOUT_SECONDS = 5

_BLANKS = " \t\r\n"


def check_xpath(xpath: str) -> None:
    """Raises ValueError with a message for the user."""
    xpath_syntax.check(xpath)
    namespaces = dict.fromkeys(xpath_syntax.prefixes(xpath), "urn:any")
    try:
        # Some faults, such as a missing argument or a missing last bracket, show only when it is evaluated.
        etree.XPath(f"({xpath})", namespaces=namespaces, regexp=False)(etree.Element("any"))
        etree.XPath(xpath, regexp=False)
    except (etree.XPathError, ValueError) as error:
        raise ValueError(f"invalid XPath: {str(error).lower()}") from None


def parse(data: bytes, *, is_html: bool, encoding: str | None) -> "Markup":
    """Nothing is fetched and no entity is expanded. Raises ValueError with a message for the user."""
    parser: Any
    if is_html:
        parser = etree.HTMLParser(encoding=encoding, no_network=True)
    else:
        parser = etree.XMLParser(encoding=encoding, no_network=True, resolve_entities=False, load_dtd=False)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        # lxml's message is not used: it may quote part of a secret, which masking would not recognise.
        cause = parser.error_log.filter_from_errors()[0].type_name.removeprefix("ERR_").replace("_", " ").lower()
        raise ValueError(f"{cause} on line {error.lineno}") from None
    if root is None:
        raise ValueError("it has no element")
    if parser.error_log.filter_from_fatals():
        # At a limit, the HTML parser drops the rest of the document without raising.
        raise ValueError("it passes the limit of 256 levels, or of 10 MB in one text")
    return Markup(root)


class Markup:
    def __init__(self, root: Any) -> None:
        self._root = root
        # The namespaces that each prefix stands for, anywhere in the document.
        self._namespaces: dict[str, set[str]] = {}
        self._compiled: dict[str, Any] = {}
        self._seconds_left: float = 0
        self._give_up_at: float = 0
        self._string_of: Any = etree.XPath("string()", smart_strings=False)
        declaration: Any
        for _, declaration in etree.iterwalk(root, events=("start-ns",)):
            self._namespaces.setdefault(declaration[0] or "", set()).add(declaration[1])
        if "" in self._namespaces:
            # XPath 1.0 has no default namespace, so remove it to let names without a prefix match.
            for element in root.iter(etree.Element):
                if element.prefix is None:
                    element.tag = element.tag.rpartition("}")[2]
        if root.getroottree().docinfo.doctype:
            # An XPath would expand entities, so replace each with the literal text "&name;".
            for entity in root.iter(etree.Entity):
                entity.tail = entity.text + (entity.tail or "")
            etree.strip_elements(root, etree.Entity, with_tail=False)

    def select(self, xpath: str) -> Any:
        """Returns Texts for nodes, or else a text, a boolean, a number or ABSENT. Raises StepError.

        XPaths that start from these nodes, in `each` and `any`, share this call's time limit.
        """
        self._seconds_left = TIMEOUT_SECONDS
        return self.select_from(self._root.getroottree(), xpath)

    def select_from(self, start: Any, xpath: str) -> Any:
        evaluate = self._compiled.get(xpath) or self._compiled.setdefault(xpath, self._compile(xpath))
        self._give_up_at = time.monotonic() + self._seconds_left
        try:
            self._in_time()
            found = evaluate(start)
        except TimeoutError:
            raise StepError(f"the XPath {xpath} ran longer than the limit of {TIMEOUT_SECONDS} s") from None
        except etree.XPathError as error:
            raise StepError(f"invalid XPath: {str(error).lower()}: {xpath}") from None
        self._seconds_left = self._give_up_at - time.monotonic()
        if isinstance(found, list):
            texts = list(map(self._text, found))
            return Texts(texts, texts[0] if len(texts) == 1 else ABSENT, [MarkupNode(self, node) for node in found])
        if isinstance(found, float):
            return digits.shortest(digits.from_python(found)) if math.isfinite(found) else ABSENT
        return found

    def _in_time(self, context: object = None) -> bool:
        if time.monotonic() > self._give_up_at:
            raise TimeoutError
        return True

    def _compile(self, xpath: str) -> Any:
        try:
            check_xpath(xpath)
        except ValueError as error:
            raise StepError(f"{error}: {xpath}") from None
        namespaces = {prefix: self._namespace(prefix) for prefix in sorted(xpath_syntax.prefixes(xpath))}
        extensions = {(None, xpath_syntax.CHECKPOINT): self._in_time}
        bounded = xpath_syntax.with_checkpoints(xpath)
        return etree.XPath(bounded, namespaces=namespaces, extensions=extensions, regexp=False, smart_strings=False)

    def _namespace(self, prefix: str) -> str:
        if prefix not in self._namespaces:
            known = ", ".join(sorted(filter(None, self._namespaces))) or "none"
            raise StepError(f'the document declares no prefix "{prefix}"; it has {known}')
        namespace, *others = self._namespaces[prefix]
        if others:
            raise StepError(f"the document gives \"{prefix}\" several namespaces; write *[name()='{prefix}:NAME']")
        return namespace

    def _text(self, node: Any) -> str:
        if isinstance(node, tuple):
            node = node[1]
        elif not isinstance(node, str):
            node = self._string_of(node) if len(node) else node.text or ""
        return str(node.strip(_BLANKS))

    def what_is_there(self, xpath: str) -> str:
        """A hint for an XPath that finds nothing."""
        for name in (name for name in xpath_syntax.element_names(xpath) if name not in self._names):
            prefixed = (f'did you mean "{known}"?' for known in self._names if known.endswith(f":{name}"))
            return f"no element is named {name}; {next(prefixed, '') or nearest(name, self._names)}".strip("; ")
        return f"the root element is {next(iter(self._names))}"

    @cached_property
    def _names(self) -> dict[str, None]:
        """The elements' names with their prefixes, in document order."""
        names = ((element.prefix, element.tag.rpartition("}")[2]) for element in self._root.iter(etree.Element))
        return dict.fromkeys(f"{prefix}:{name}" if prefix else name for prefix, name in names)


class MarkupNode(NamedTuple):
    """A selected node, from which the XPath in an `each` or `any` starts."""

    markup: Markup
    node: Any

    def select(self, xpath: str) -> Any:
        if isinstance(self.node, str | tuple) or not isinstance(self.node.tag, str):
            raise StepError(f"the XPath {xpath} starts at each item, so the items must be elements")
        return self.markup.select_from(self.node, xpath)
