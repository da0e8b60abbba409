"""The replay of one step, or one iteration of a loop: its history line, and the checks that could not be made."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.paths import BODY, below, joined, steps_of
from pytest_klaus.base.spelling import nearest
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.features.replay.recordings import Recording
from pytest_klaus.flow.model import Step
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.masking.masked_values import may_be_equal
from pytest_klaus.model.identity import without_loop_numbers
from pytest_klaus.model.older_lines import cause_of, path_of
from pytest_klaus.model.records import MASK, RecordedAssertion, StepRecord


class StepReplay:
    """With no `step`, it is for the flow's `vars`."""

    def __init__(
        self, recordings: list[Recording], why_none: Callable[[], str], step: Step | None, name: str, loop: int | None
    ) -> None:
        """`recordings` are those that fit the flow's requests so far, best first. All its steps share the list."""
        self.recordings = recordings
        self.step = step
        self.name = name
        self.loop = loop
        self.is_answered = False
        # How many masked values templates have read. Compare it before and after an evaluation.
        self.masks_read = 0
        self.not_checked: dict[str, None] = {}
        # The same checks by their results' kind or its start, with the path that they read if that is known.
        self.kinds_not_checked: set[tuple[str, str | None]] = set()
        self.undecided_conditions: set[str] = set()
        self.captures_not_checked: list[str] = []
        # The keys of checks, such as maxMs, whose number is a template that gave a mask.
        self.unknown_numbers: set[str] = set()
        self._why_none = why_none
        # How many of the line's generated values have been used, by key.
        self.taken: Counter[str] = Counter()

    @cached_property
    def line(self) -> StepRecord | None:
        """A loop that ran zero times has one line, with no iteration number."""
        return self._line(self.loop) or (self._line(None) if self.loop == 1 else None)

    def _line(self, loop: int | None) -> StepRecord | None:
        return self.recordings[0].line(self.name, loop) if self.recordings else None

    def use_recordings(self, recordings: list[Recording]) -> None:
        self.recordings[:] = recordings
        vars(self).pop("line", None)
        self.taken.clear()

    def answer(self) -> StepRecord:
        """The line that answers the step. Raises StepError if there is none, or it sent nothing."""
        if not self.recordings:
            raise StepError(self._why_none())
        if (line := self.line) is None:
            names = {name for name, _ in self.recordings[0].entries}
            if self.name in names:
                raise StepError(f"the step has no recording {f'of pass {self.loop}' if self.loop else 'but as a loop'}")
            hint = nearest(self.name, names) or "run the flow once without replay"
            raise StepError(f"the step has no recording; {hint}")
        if line.request is None:
            cause = "it was skipped" if line.status == "skipped" else "it sent nothing"
            detail = line.skip_reason or line.error
            raise StepError(f"the step has no recording: in the recorded run {cause}{f' ({detail})' if detail else ''}")
        return line

    @property
    def recorded_iterations(self) -> int:
        return sum(name == self.name and loop is not None for name, loop in self.recordings[0].entries)

    def failures_to_repeat(self) -> list[Result]:
        """The recorded failures of the OpenAPI and drift checks. A replay cannot make these, and must not pass them."""
        assert self.step is not None
        lines = [self.line]
        if self.loop and self._line(self.loop + 1) is None:
            # Drift in a loop is recorded after the last iteration, on a line of its own.
            lines.append(self.recordings[0].line(without_loop_numbers(self.name), None))
        failed = (entry for line in filter(None, lines) for entry in line.assertions if not entry.ok)
        return [self._as_recorded(entry) for entry in failed if entry.kind in ("openapi", "drift")]

    def failures_not_checked(self) -> list[Result]:
        """The recorded failures of the checks that a mask kept us from making."""
        if (line := self.line) is None:
            return []

        def is_not_checked(entry: RecordedAssertion) -> bool:
            if entry.kind == "that":
                return any(may_be_equal(entry.expected, c) or entry.expected == c for c in self.undecided_conditions)
            read = path_of(entry, line)
            return any(
                entry.kind.startswith(kind) and (path in (None, read) or read is None or MASK in read)
                for kind, path in self.kinds_not_checked
            )

        return [self._as_recorded(entry) for entry in line.assertions if not entry.ok and is_not_checked(entry)]

    def _as_recorded(self, entry: RecordedAssertion) -> Result:
        return Result(replace(entry, message=f"as recorded: {entry.message}"), self.step, "name")

    def mark_not_checked(self, result: Result) -> None:
        """Names the check and its line in the flow, but not its result, which means nothing."""
        owner = result.owner or self.step
        assert owner is not None
        subject = next(filter(None, (getattr(owner, name, None) for name in ("path", "xpath", "name"))), "")
        family, _, matcher = result.entry.kind.rpartition(".")
        target = subject if family == "body" and subject else f"{family} {subject}".strip()
        is_plain = family == "body" and getattr(owner, "path", None) and not has_placeholder(subject)
        self.kinds_not_checked.add((result.entry.kind, joined(steps_of(below(BODY, subject))) if is_plain else None))
        self.not_checked[f'line {owner.line(result.key)}: the "{matcher}" check{target and " on "}{target}'] = None

    def undecided(self, condition: str) -> bool:
        """The value of a condition that depends on a mask. An `if` or a `while` goes as it did when recorded."""
        assert self.step is not None
        if self.is_answered:
            text = condition.strip()[2:-2].strip()
            self.not_checked[text] = None
            self.undecided_conditions.add(text)
            return bool(self.step.checks and condition in self.step.checks.that)
        line = self.line
        if condition != self.step.loop_condition:
            return not (line and cause_of(line) == "condition")
        if line:
            return line.loop is not None or cause_of(line) != "condition"
        before = self._line(self.loop - 1) if self.loop and self.loop > 1 else None
        return before is None or (before.went_wrong and not (self.step.continue_on_error or self.step.always))
