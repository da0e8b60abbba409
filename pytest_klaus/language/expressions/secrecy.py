"""Tracks which values an expression makes from secrets.

Only those in its result become secrets of the run, so intermediate values do not cause needless masking.
"""

from collections.abc import Callable
from typing import Any, Protocol

from pytest_klaus.base.values import as_text, is_number, leaves
from pytest_klaus.language.expressions.functions import Secrecy
from pytest_klaus.language.expressions.kinds import ExpressionError, parts
from pytest_klaus.model.records import MASK

# Masking finds a shorter secret only as a whole word.
SHORTEST_FOUND_ANYWHERE = 4


class KnownSecrets(Protocol):
    def __bool__(self) -> bool: ...

    def spans(self, text: str) -> list[tuple[int, int]]: ...

    def add_named(self, value: Any) -> None: ...

    def guess(self, text: str) -> None: ...

    @property
    def declared(self) -> "KnownSecrets": ...


def _spelling(value: Any) -> str:
    """The value as text. Empty for booleans, null, lists and objects, which are never secrets themselves."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return as_text(value) if isinstance(value, str) or is_number(value) else ""


class SecretTracker:
    def __init__(self, secrets: KnownSecrets) -> None:
        self._secrets = secrets
        self._derived: set[str] = set()
        # Otherwise only guesses went in. What comes of them, such as a claim in a JWT, is no more than a guess.
        self._has_declared = False

    def follow(self, secrecy: Secrecy, make: Callable[[Any], Any], inputs: list[Any]) -> Any:
        """Returns `make(inputs)`, and remembers which parts of it are made from a secret."""
        result = make(inputs)
        if secrecy == "picks" or not (found := self._secrets_in(inputs)):
            return result
        if secrecy == "embeds" and all(len(text) >= SHORTEST_FOUND_ANYWHERE and text in result for text in found):
            # The secrets appear unchanged, so masking can hide just them and leave the rest readable.
            self.release(found)
            return result
        try:
            # Run it again with the secrets blanked. What comes out the same is not secret, such as an id
            # matched in a page that also has a token.
            independent = set(map(_spelling, leaves(make(self._blanked(inputs)))))
        except (ExpressionError, ArithmeticError):
            independent = set()
        self._note(result, secrecy, independent)
        return result

    def note_call(self, result: Any) -> None:
        self._note(result, "counts", set())

    def holds_secret(self, value: Any) -> bool:
        return bool(self._secrets_in(value))

    def release(self, value: Any) -> None:
        """Registers the parts of `value` that were made from secrets as secrets of the run."""
        if self._derived:
            for text in self._derived.intersection(map(_spelling, parts(value))):
                self._secrets.add_named(text) if self._has_declared else self._secrets.guess(text)

    def is_short_secret(self, value: Any) -> bool:
        """Whether `value` is a secret so short that masking would miss it inside a longer word."""
        return 0 < len(_spelling(value)) < SHORTEST_FOUND_ANYWHERE and self.holds_secret(value) and self._has_declared

    def shown(self, value: Any) -> Any:
        """Masks intermediate secrets for a message. The run's own secrets are masked later, with the record."""
        if not self._derived:
            return value
        return _changed(value, lambda leaf: MASK if _spelling(leaf) in self._derived else leaf)

    def _note(self, result: Any, secrecy: Secrecy, independent: set[str]) -> None:
        for leaf in leaves(result):
            text = _spelling(leaf)
            is_small = secrecy == "counts" and is_number(leaf) and len(text) < SHORTEST_FOUND_ANYWHERE
            if text and not is_small and text not in independent:
                self._derived.add(text)

    def _secrets_in(self, value: Any) -> list[str]:
        if not self._secrets:
            return []
        texts = set(map(_spelling, parts(value)))
        joined = "\0".join(texts - self._derived)
        found = [joined[start:end] for start, end in self._secrets.spans(joined)]
        self._has_declared = self._has_declared or bool(found and self._secrets.declared.spans(joined))
        return [*texts & self._derived, *found]

    def _blanked(self, value: Any) -> Any:
        def blank(leaf: Any) -> Any:
            text = _spelling(leaf)
            spans = [(0, len(text))] if text in self._derived else self._secrets.spans(text) if text else []
            if not spans:
                return leaf
            kept_from = [0, *(end for _, end in spans)]
            blanks = (text[at:start] + "*" * (end - start) for at, (start, end) in zip(kept_from, spans, strict=False))
            return "".join(blanks) + text[kept_from[-1] :]

        return _changed(value, blank)


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {change(key): _changed(member, change) for key, member in value.items()}
    return [_changed(item, change) for item in value] if isinstance(value, list) else change(value)
