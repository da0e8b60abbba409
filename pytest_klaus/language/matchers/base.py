"""The base class of matchers, and the types that they take and return. matchers.py lists the matchers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pytest_klaus.base import values
from pytest_klaus.base.values import ABSENT
from pytest_klaus.language.paths.basics import Unsound
from pytest_klaus.language.template import with_samples

EMPTY_LIST_REMEDY = "if that may be, add length: {min: 0}"


class TemplateFiller(Protocol):
    """The part of the engine's Scope that matchers use."""

    def text(self, template: str) -> str: ...

    def value(self, written: Any, *, lenient: bool = False) -> Any: ...


class Fault(NamedTuple):
    """A mistake found at load time."""

    message: str
    remedy: str = ""
    # The keys that lead from the validated value to the mistake.
    keys: tuple[str, ...] = ()
    # Whether the error points at the YAML value rather than at its key.
    is_in_value: bool = False

    def below(self, key: str) -> "Fault":
        return self._replace(keys=(key, *self.keys))


class MatchResult(NamedTuple):
    ok: bool
    # Stored in history as the assertion's `actual`.
    actual: Any
    # Set if the matcher does not apply to this type of value: the cause and a remedy. It also fails a `not`.
    misfit: str = ""
    # If set, the text after "got" in the message, instead of what `Matcher.found_text` returns.
    words: str = ""


class EntryContext(NamedTuple):
    """What a matcher needs to know about the rest of its entry."""

    # An empty list is allowed only if the entry also has `length`.
    may_be_empty: bool
    # Whether the path gives a list of matches. Set only if the entry has `not`.
    gives_list: bool = False
    # Whether the value comes from an XPath. Set only at load time, for `faults`.
    has_nodes: bool = False


@dataclass(slots=True)
class Texts:
    """A header's values, or the nodes that an XPath selects. `each` sees a list, and `contains` a single text."""

    items: list[str]
    # The whole header, or the only node's text. ABSENT if there are no nodes, or several.
    whole: Any
    # The node of each item. None for a header.
    nodes: list[Any] | None = None

    @property
    def plain(self) -> Any:
        """The single text if there is one, else the list, or ABSENT if that is empty."""
        return (self.items or ABSENT) if self.whole is ABSENT else self.whole


class Matcher(ABC):
    """One key of an entry. It judges one value, and never raises for a mismatch."""

    def __init__(self, key: str, takes: Any, doc: str, *, for_text: tuple[Any, str] | None = None) -> None:
        """`takes` is the type of what may be written; a TypedDict stands for a mapping with fixed keys.

        `for_text` replaces `takes` and `doc` where the value is always text, as a header's is.
        """
        self.key = key
        self.takes = takes
        self.doc = doc
        self.for_text = for_text

    def faults(self, written: Any, context: EntryContext) -> Iterable[Fault]:
        """Load-time mistakes in the matcher's argument, whose type has already been checked."""
        return ()

    def fill(self, written: Any, variables: TemplateFiller, context: EntryContext) -> Any:
        """Fills the argument's templates. The other methods get the result as `wanted`. Raises StepError."""
        return written

    def shown(self, wanted: Any) -> Any:
        """`wanted` as plain JSON, which history stores as `expected`."""
        return wanted

    @abstractmethod
    def judge(self, wanted: Any, found: Any, is_text: bool) -> MatchResult:
        """`is_text` is set for a source that only has text, such as a header, where "5" may be read as a number."""

    def judge_absent(self, wanted: Any) -> MatchResult:
        return MatchResult(False, ABSENT)

    def judge_item(self, wanted: Any, item: str) -> MatchResult:
        """Judges a whole event or message, which is text but may hold JSON."""
        return self.judge(wanted, item, True)

    def judge_texts(self, wanted: Any, found: Texts) -> MatchResult:
        if found.whole is not ABSENT:
            return self.judge(wanted, found.whole, True)
        cause = f"{self.key} looks at one node, and there are {len(found.items):,}"
        remedy = "; use each or any, or pick one, as (//li)[1] does" if found.items else ""
        return MatchResult(False, found.plain, cause + remedy, brief(found))

    @abstractmethod
    def expected_text(self, wanted: Any) -> str:
        """What follows "expected" in a message."""

    def negated_text(self, wanted: Any) -> str:
        """What follows "expected" when the matcher is inside `not`."""
        return f"not {self.expected_text(wanted)}"

    def found_text(self, found: Any, verdict: MatchResult) -> str:
        """What follows "got" in a message."""
        return brief(found)


class Expectation(NamedTuple):
    """A matcher with its templates filled."""

    matcher: Matcher
    wanted: Any

    @property
    def shown(self) -> Any:
        return self.matcher.shown(self.wanted)

    @property
    def expected_text(self) -> str:
        return self.matcher.expected_text(self.wanted)

    def judge(self, found: Any, is_text: bool = False) -> MatchResult:
        matcher, wanted = self
        if found is ABSENT:
            return matcher.judge_absent(wanted)
        if type(found) is Unsound:
            return MatchResult(False, ABSENT, found.why, brief(ABSENT))
        return matcher.judge_texts(wanted, found) if type(found) is Texts else matcher.judge(wanted, found, is_text)

    def found_text(self, found: Any, verdict: MatchResult) -> str:
        return verdict.words or self.matcher.found_text(found, verdict)


def syntax_faults(compiler: Callable[[str], Any], text: str) -> Iterator[Fault]:
    try:
        compiler(with_samples(text))
    except ValueError as error:
        yield Fault(str(error), is_in_value=True)


def brief(value: Any) -> str:
    return values.brief(value.plain if isinstance(value, Texts) else value)
