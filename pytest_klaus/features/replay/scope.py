"""Templates in a replay, where a value may be known only as `***`. Whatever is made from one is `***` too."""

import copy
import re
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast
from urllib.parse import quote

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, dump_json
from pytest_klaus.engine.variables.lookup import HasGenerated, VariablePath
from pytest_klaus.engine.variables.python_values import reach
from pytest_klaus.engine.variables.scope import Judgement, Scope
from pytest_klaus.features.replay.masked_matching import has_mask
from pytest_klaus.features.replay.responses import PartlyKept
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.language.condition import Condition
from pytest_klaus.language.number_settings import NumberTemplate
from pytest_klaus.language.template import OS_PREFIX, Placeholder
from pytest_klaus.masking.masked_values import is_masked, may_be_equal
from pytest_klaus.model.records import MASK

T = TypeVar("T")

_OS_VARIABLE = re.compile(r"env\.[\w.-]+")
# Read as `***` when unset: a replay does not set up klaus_app, which would give them their default.
_ORIGINS = ("baseUrl", "wsUrl")
_ASKS_IF_THERE = r"\s*(?:[=!]=\s*(?:null|[Nn]one)|is\s+(?:not\s+)?(?:defined|undefined|none))\b"
# Limits that only stop an exchange or a loop. The recording is within them, whatever they were.
_LIMITS = frozenset({"timeoutMs", "maxDurationMs", "maxResponseBytes", "maxRedirects", "maxEvents", "maxMessages"})
_LIMITS |= {"maxLoops", "count", "intervalMs"}
_OF_CHECKS = frozenset({"maxMs", "min", "max", "equals", "closeCode", "index"})
_NO_LIMIT = 2**31 - 1


class _Replaying(Protocol):
    replay: StepReplay


class _MaskIsNeeded(Exception):
    """A masked value is not an object's member, so it cannot be dropped for the second evaluation."""


class ReplayScope(Scope):
    # The values that an expression has read. Its second evaluation gets them back without their masked members.
    _reads: dict[VariablePath, tuple[Any, VariablePath]] | None = None
    _is_rereading = False
    _replay: StepReplay | None = None

    def answer_with(self, responder: HasGenerated) -> None:
        super().answer_with(responder)
        self._replay = cast(_Replaying, responder).replay

    def _os_text(self, name: str) -> str | None:
        text = super()._os_text(name)
        return MASK if text is None and _OS_VARIABLE.fullmatch(name) else text

    def learn(self, name: str, value: Any) -> None:
        if value != MASK:
            super().learn(name, value)

    def find(self, name: str) -> Any:
        value = super().find(name)
        if value is ABSENT and self._is_unknown(name):
            value = MASK
        if (is_masked(value) if self._reads is None else has_mask(value)) and self._replay:
            self._replay.masks_read += 1
        return value

    def _is_unknown(self, name: str) -> bool:
        """Whether an unset name reads as `***`: an origin, or a member of a value that is masked as a whole."""
        root = name.partition(".")[0]
        return name in _ORIGINS or (root != name and self.function(root) == MASK)

    def function(self, name: str) -> Any:
        # The user's code is not called twice.
        return ABSENT if self._is_rereading else super().function(name)

    def read(self, path: VariablePath) -> tuple[Any, VariablePath]:
        if self._is_rereading and self._reads is not None:
            return self._reads.get(path, (ABSENT, path[1:]))
        value, rest = super().read(path)
        if value is ABSENT and path[0] in _ORIGINS:
            value = MASK
        if isinstance(value, PartlyKept):
            value = value.as_needed_for(rest[:1])
        if value == MASK and path[0] != "response":
            rest = ()
        while rest and type(value) in (dict, list) and (inner := _member(value, rest[0])) is not ABSENT:
            value, rest = inner, rest[1:]
        if rest and isinstance(value, dict) and rest[0] in value:
            value, rest = value[rest[0]], rest[1:]
        if self._reads is not None:
            self._reads[path] = value, rest
        return value, rest

    def typed(self, written: Any) -> Any:
        value, replay = super().typed(written), self._replay
        if value == MASK and replay and replay.step and replay.recordings and written is replay.step.for_each:
            return [MASK] * max(replay.recorded_iterations, replay.line is None or replay.line.status != "skipped")
        return value

    def number_text(self, template: NumberTemplate) -> str:
        text = self.text(template.text)
        if MASK not in text:
            return text
        if (key := template.key.strip('"')) in _OF_CHECKS and self._replay:
            self._replay.unknown_numbers.add(key)
        elif key not in _LIMITS:
            raise StepError(f"{template.key} is {template.text}, which a replay knows only as {MASK}; set it")
        return str(template.kind.most or _NO_LIMIT)

    def compares(self, written: str, found: str, condition: Condition) -> bool:
        if self._replay and may_be_equal(found, condition.literal):
            return self._replay.undecided(written)
        return super().compares(written, found, condition)

    def judge(self, condition: str) -> Judgement:
        judgement, is_sure = self._evaluate_without_masks(lambda scope: Scope.judge(scope, condition), condition)
        if judgement is not None and is_sure:
            return judgement
        assert self._replay is not None
        return Judgement(self._replay.undecided(condition), {})

    def _evaluated(self, placeholder: Placeholder) -> tuple[Any, bool]:
        """A result that depends on a mask becomes `***`, unless the mask is still visible in it."""
        text = placeholder.expression
        result, is_sure = self._evaluate_without_masks(
            lambda scope: Scope._evaluated(scope, placeholder), text, passes_members_on=True
        )
        if result is not None and is_sure:
            return result
        if self._replay:
            self._replay.masks_read += 1
        return result if result and is_masked(result[0]) else (MASK, False)

    def _filtered(self, placeholder: Placeholder) -> Any:
        keys = {entry.key for entry in placeholder.filters} - {"typed"}
        if not keys:
            return super()._filtered(placeholder)
        value, is_sure = self._evaluate_without_masks(lambda scope: Scope._filtered(scope, placeholder), "")
        if is_sure:
            return value
        return str(value).replace(quote(MASK), MASK) if keys == {"urlencode"} else MASK

    def _evaluate_without_masks(
        self, evaluate: Callable[[Scope], T], text: str, *, passes_members_on: bool = False
    ) -> tuple[T | None, bool]:
        """The result, and whether it is sure: a second evaluation without the masked members gives the same."""
        watched, replay = copy.copy(self), self._replay
        reads = watched._reads = {}
        before = replay.masks_read if replay else 0
        error = result = None
        try:
            result = evaluate(watched)
        except StepError as raised:
            error = raised
        masked = {path for path, (value, _) in reads.items() if has_mask(value) and not _only_asks_for(path, text)}
        try:
            if not reads and replay and replay.masks_read > before:
                raise _MaskIsNeeded
            reads |= {path: (_without_masks(reads[path][0]), reads[path][1]) for path in masked}
        except _MaskIsNeeded:
            return result, False
        if error:
            raise error
        if not masked:
            return result, True
        watched._is_rereading = True
        try:
            clear = _without_masks(result) if passes_members_on else result
            return result, dump_json(evaluate(watched)) == dump_json(clear)
        except (StepError, _MaskIsNeeded):
            return result, False


def _member(holder: Any, key: str | int) -> Any:
    if isinstance(holder, list):
        return holder[key] if isinstance(key, int) and -len(holder) <= key < len(holder) else ABSENT
    return reach(holder, [str(key)])


def _only_asks_for(path: VariablePath, expression: str) -> bool:
    """Whether the expression only tests that the value exists, as `token != null` does."""
    name = ".".join(map(str, path))
    rest, times = re.subn(rf"(?<![\w.]){re.escape(name)}{_ASKS_IF_THERE}", "", expression)
    return times > 0 and str(path[-1]) not in rest and not name.startswith(OS_PREFIX)


def _without_masks(value: Any) -> Any:
    if is_masked(value) or (isinstance(value, dict) and any(map(is_masked, value))):
        raise _MaskIsNeeded
    if isinstance(value, dict):
        return {key: _without_masks(member) for key, member in value.items() if not is_masked(member)}
    return list(map(_without_masks, value)) if isinstance(value, list | tuple) else value
