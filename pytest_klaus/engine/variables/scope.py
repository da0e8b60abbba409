"""Templates, filled with the variables of one flow's execution."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import ABSENT, json_copy, plain_text, type_name
from pytest_klaus.engine.variables.lookup import Variables
from pytest_klaus.language.condition import Condition
from pytest_klaus.language.matchers.expected import Either
from pytest_klaus.language.number_settings import NumberTemplate
from pytest_klaus.language.paths.jsonpath import SoleMatch
from pytest_klaus.language.template import Placeholder, has_placeholder, parse, reads

V = TypeVar("V")

_URL_SYNTAX = re.compile("[?&#]")
_WORD_START = re.compile(r"[^\W_]*")


class Judgement(NamedTuple):
    holds: bool
    # For a failure's message: the value of each side of its comparisons, by the side's text.
    sides: dict[str, Any]


class Scope(Variables):
    def typed(self, written: Any) -> Any:
        """As `value`, but a name that stands alone keeps its JSON type: for `vars`, `with` and `forEach`."""
        if isinstance(written, dict):
            return {key: self.typed(member) for key, member in self.keys(written).items()}
        if isinstance(written, list):
            return [self.typed(item) for item in written]
        found = self.value(written, lenient=True)
        return found.value if isinstance(found, Either) else found

    def members(self, template: str) -> dict[str, Any]:
        """The object that one template gives. What it holds is data, so braces in there stay."""
        if not isinstance(value := self.typed(template), dict):
            raise StepError(f"{template} must give an object of names and values, but gave {type_name(value)}")
        return value

    def judge(self, condition: str) -> Judgement:
        """Evaluates a condition that `template.check_condition` has accepted. The caller must not change the sides."""
        (alone,) = parse(condition.strip())
        if isinstance(alone, Placeholder) and self._is_expression(alone):
            from pytest_klaus.engine.variables import expressions

            return Judgement(*expressions.judge(alone, self, self._secrets))
        if not isinstance(value := self.typed(condition.strip()), bool):
            hint = '; if it spells one of them, add "| fromjson"' if isinstance(value, str) else ""
            raise StepError(f"a condition must give true or false, but {condition} gave {type_name(value)}{hint}")
        return Judgement(value, {condition.strip()[2:-2].strip(): value})

    def compares(self, written: str, found: str, condition: Condition) -> bool:
        """Evaluates an `if` that compares a step's status or a capture with a literal."""
        return (found == condition.literal) != condition.negated

    def text(self, template: str) -> str:
        return "".join(self._pieces(parse(template))) if has_placeholder(template) else template

    def number_text(self, template: NumberTemplate) -> str:
        return self.text(template.text)

    def url(self, template: str) -> str:
        """A secret with `?`, `&` or `#` is taken apart by a URL's syntax, so its pieces become secrets too."""
        parts = parse(template)
        pieces = self._pieces(parts)
        for index, (part, text) in enumerate(zip(parts, pieces, strict=True)):
            if isinstance(part, str):
                continue
            if type(self.captures.get(part.name)) is SoleMatch:
                _refuse_in_path(part, "".join(pieces[:index]))
            if _URL_SYNTAX.search(text):
                for start, end in self._secrets.spans(text):
                    for piece in re.split("[?&#=]", text[start:end]):
                        self._secrets.add_derived(piece, text[start:end])
        return "".join(pieces)

    def value(self, written: Any, *, lenient: bool = False, if_known: bool = False) -> Any:
        """`written` with its strings and keys filled. If `lenient`, a placeholder that stands alone gives an Either.

        With `if_known`, a string stays as typed unless it names only variables, as a key always does.
        """
        if isinstance(written, dict):
            members = self.keys(written).items()
            return {key: self.value(member, lenient=lenient, if_known=if_known) for key, member in members}
        if isinstance(written, list):
            return [self.value(item, lenient=lenient, if_known=if_known) for item in written]
        if not isinstance(written, str) or not has_placeholder(written):
            return written
        if if_known and self._stays_as_typed(written, "the schema's text"):
            return written
        parts = parse(written)
        if len(parts) != 1 or isinstance(alone := parts[0], str):
            return self.text(written)
        if alone.expression and self._is_expression(alone):
            return self._evaluated(alone)[0]
        found = self._filtered(alone)
        if isinstance(found, (dict, list)):
            # Copied, since `collect` may add to the list later.
            found = json_copy(found)
        if isinstance(found, str) or (alone.filters and alone.filters[-1].keeps_type):
            return found
        return Either(plain_text(found), found) if lenient else plain_text(found)

    def keys(self, written: Mapping[str, V]) -> Mapping[str, V]:
        """`written` with its keys filled. Some APIs take templates as keys, so one that names no variable is left."""
        if not has_placeholder("\0".join(written)):
            return written
        typed_as: dict[str, str] = {}
        for typed in written:
            key = typed if not has_placeholder(typed) or self._stays_as_typed(typed, "the key") else self.text(typed)
            if key in typed_as:
                raise StepError(f'the keys "{typed_as[key]}" and "{typed}" came out the same, so one would be lost')
            typed_as[key] = typed
        return {key: written[typed] for key, typed in typed_as.items()}

    def _stays_as_typed(self, template: str, what: str) -> bool:
        """Whether a template is sent as typed because it names no variable. If so, a warning is added."""
        try:
            names = reads(template, self.is_variable)
            required = reads(template, self.is_variable, required_only=True)
        except ValueError as error:
            cause, remedy = str(error), "mend it"
        else:
            name = next((name for name in required if not self.is_variable(name)), None)
            if name is not None:
                cause = f'"{name}" is not a variable'
                remedy = f"{hint} If not, define it" if (hint := nearest(name, self.known_names())) else "define it"
            elif any(map(self.is_variable, names)) or all(isinstance(part, str) for part in parse(template)):
                return False
            else:
                cause, remedy = "it names no variable", "put it under vars"
        escaped = template.replace("{{", "{{ '{{' }}")
        warning = f'{what} "{template}" stays as typed: {cause}; {remedy}, or write "{escaped}" to mean the braces'
        if warning not in self.warnings:
            self.warnings.append(warning)
        return True

    def _pieces(self, parts: Sequence[str | Placeholder]) -> list[str]:
        pieces: list[str] = []
        with_short_secret: list[int] = []
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
            elif part.expression and self._is_expression(part):
                value, has_short_secret = self._evaluated(part)
                with_short_secret += [len(pieces)] if has_short_secret else []
                pieces.append(plain_text(value))
            else:
                pieces.append(plain_text(self._filtered(part)))
        if with_short_secret:
            self._learn_words_around(pieces, with_short_secret)
        return pieces

    def _learn_words_around(self, pieces: list[str], indexes: list[int]) -> None:
        """A short secret is masked only as a whole word, so the word that it became part of is a secret too."""
        text, starts = "".join(pieces), [0, *accumulate(map(len, pieces))]
        for index in indexes:
            before = next(_WORD_START.finditer(text[: starts[index]][::-1]))[0][::-1]
            after = next(_WORD_START.finditer(text, starts[index + 1]))[0]
            self._secrets.add_named(before + pieces[index] + after)

    def _is_expression(self, placeholder: Placeholder) -> bool:
        return bool(placeholder.expression) and not (placeholder.name and self.has_value(placeholder.name))

    def _evaluated(self, placeholder: Placeholder) -> tuple[Any, bool]:
        from pytest_klaus.engine.variables import expressions

        return expressions.evaluate(placeholder, self, self._secrets)

    def _filtered(self, placeholder: Placeholder) -> Any:
        if (value := self.find(placeholder.name)) is ABSENT:
            raise StepError(self.why_unknown(placeholder.name))
        if not placeholder.filters:
            return value
        source = plain_text(value)
        try:
            for entry in placeholder.filters:
                value = entry.apply(value)
        except ValueError as error:
            raise StepError(f'the variable "{placeholder.name}" {error}') from None
        if not isinstance(value, dict | list):
            self._secrets.add_derived(plain_text(value), source)
        return value


def _refuse_in_path(placeholder: Placeholder, url_so_far: str) -> None:
    if not placeholder.filters and not re.search("[?#]", url_so_far):
        name = placeholder.name
        raise StepError(
            f'"{name}" is a list of one match, as a path with a filter or .. always gives a list;'
            f" write {{{{{name}.0}}}} for the match, or {{{{{name} | urlencode}}}} to send the list"
        )
