"""Masks steps, values and text: the secrets that are known, and the credentials that the detector finds."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.masking import assertions
from pytest_klaus.masking.detector import Detector, Find
from pytest_klaus.masking.masked_values import types_in_doubt
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.numbers import declare_secret
from pytest_klaus.masking.replacing import mask_pieces, mask_record, mask_text, mask_value
from pytest_klaus.masking.rules import DEFAULT_RULES, Kind, Rules
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.records import MASK, OF_A_FIXTURE, RecordedRequest, StepRecord

# Each takes memory for the rest of the run. Any more in one step are masked only where they were found.
_MAX_REMEMBERED = 10_000
# In characters, all together.
_MAX_TYPED_PATHS = 2**15


class MaskedStep(NamedTuple):
    record: StepRecord
    # With the short ones, which are masked only where they were found.
    finds: list[Find]


class Masker:
    """What it finds joins `secrets`, so that it is masked wherever it recurs."""

    def __init__(self, secrets: Secrets | None = None, rules: Rules = DEFAULT_RULES) -> None:
        self._secrets = Secrets() if secrets is None else secrets
        self.rules = rules
        self.secrets = self._secrets if rules.guesses else self._secrets.declared

    def learn(self, record: StepRecord) -> None:
        detector = Detector(self.rules)
        detector.exchange(record)
        self._remember(detector.finds)

    def learn_value(self, value: Any, rank: Rank) -> None:
        if isinstance(value, str) and value in self._secrets:
            return
        detector = Detector(self.rules)
        detector.value(value, rank=rank)
        self._remember(detector.finds)

    def learn_cookies(self, cookies: Iterable[str]) -> None:
        """Each is `name=value`."""
        if cookies := list(cookies):
            detector = Detector(self.rules)
            detector.header("set-cookie" if "set-cookie" in self.rules.headers else "cookie", cookies)
            self._remember(detector.finds)

    def _remember(self, finds: list[Find]) -> None:
        if len(finds) > _MAX_REMEMBERED:
            finds = [*islice({find.text: find for find in finds if find.may_recur}.values(), _MAX_REMEMBERED)]
        for find in finds:
            if find.kind is not Kind.DECLARED:
                if find.may_recur:
                    self._secrets.guess(find.text)
            elif MASK not in find.text:
                # A short one is searched for only if it is all that a listed member holds.
                is_whole = find.name.lower() in self.rules.members
                declare_secret(find.text if is_whole else [find.text], self._secrets)

    def value(self, value: Any) -> Any:
        detector = Detector(self.rules, self.secrets)
        masked = detector.value(value)
        self._remember(detector.finds)
        return mask_value(masked, self.secrets)

    def text(self, text: str) -> str:
        """For output and tracebacks. They quote source code, so what is found in them is not remembered."""
        return mask_text(Detector(self.rules, self.secrets).value(text), self.secrets)

    def shortened_text(self, text: str) -> str:
        """For text from pytest, which shortens long values and so leaves pieces of a secret."""
        return mask_pieces(self.text(text), self.secrets)

    def request(self, request: RecordedRequest) -> RecordedRequest:
        detector = Detector(self.rules, self.secrets)
        masked = detector.request(request)
        self._remember(detector.finds)
        return mask_record(masked, self.secrets)

    def record(self, record: StepRecord) -> StepRecord:
        return self.step(record).record

    def stored(self, record: StepRecord) -> StepRecord:
        """For a line from history. One that was searched as it was written is not again: `reveal` applied then."""
        if not record.credentials_masked:
            return self.record(record)
        return _with_types(record, mask_record(self._without_generated(record), self.secrets))

    def step(self, real: StepRecord) -> MaskedStep:
        detector = Detector(self.rules, self.secrets)
        record, of_exchange = search_step(real, detector)
        self._remember(of_exchange)
        if record.traceback:
            record = self._without_pieces(record)
        record = mask_record(self._without_generated(record), self.secrets, *self._in_header_names(record))
        if real.status == "failed":
            pairs = zip(real.assertions, record.assertions, strict=True)
            explained = [new if old.ok else assertions.with_difference(old, new) for old, new in pairs]
            record = replace(record, assertions=explained)
        return MaskedStep(replace(_with_types(real, record), credentials_masked=self.rules.guesses), detector.finds)

    def _without_pieces(self, record: StepRecord) -> StepRecord:
        """Masks the pieces of secrets in tracebacks and messages that Python code wrote."""
        traceback, error = (
            mask_pieces(text, self.secrets) if isinstance(text, str) else text
            for text in (record.traceback, record.error)
        )
        results = [
            replace(entry, message=mask_pieces(entry.message or "", self.secrets)) if entry.kind == "call" else entry
            for entry in record.assertions
        ]
        return replace(record, traceback=traceback, error=error, assertions=results)

    def _without_generated(self, record: StepRecord) -> StepRecord:
        """Hides the values that are part of a secret: masking finds `pw-{{newUuid}}`, but not its UUID alone."""
        if not record.generated:
            return record
        generated = {
            key: values
            if key.startswith(OF_A_FIXTURE)
            else [MASK if self.secrets.has_piece(str(v)) else v for v in values]
            for key, values in record.generated.items()
        }
        return replace(record, generated=generated)

    def _in_header_names(self, record: StepRecord) -> list[Secrets]:
        """A response's header names are stored in lower case, and so is a secret in one."""
        found = self.secrets.in_lower_case("\0".join(record.response.headers)) if record.response else []
        return [Secrets.of(found)] if found else []


def _with_types(real: StepRecord, masked: StepRecord) -> StepRecord:
    """A masked number is stored as text, so the body alone could not tell if its type has changed."""
    if not (real.response and masked.response) or masked.response.body is real.response.body or real.kind == "ws":
        return masked
    types, size = dict(masked.response.masked_types or {}), 0
    for path, name in types_in_doubt(real.response.body, masked.response.body):
        if (size := size + len(path)) > _MAX_TYPED_PATHS:
            break
        types.setdefault(path, name)
    return replace(masked, response=replace(masked.response, masked_types=types or None))


def search_step(record: StepRecord, detector: Detector) -> tuple[StepRecord, list[Find]]:
    """`record` with each credential masked where it was found, and those of the finds that are worth remembering.

    An assertion or an error may quote what is only like a credential, such as the wrong one that was expected.
    """
    masked = detector.exchange(record)
    changes: dict[str, Any] = {}
    if record.captures:
        # A capture's name is the flow author's, who may well call an id `key`.
        changes["captures"] = {
            name: detector.value(value, ((None, "captures"), name), name, _capture_rank(name, detector.rules))
            for name, value in record.captures.items()
        }
    finds = list(detector.finds)
    found = assertions.ExchangeFinds(finds)
    changes["assertions"] = [assertions.without_credentials(entry, detector, found) for entry in record.assertions]
    for name, stored in (("error", "error"), ("traceback", "traceback"), ("captures_start", "capturesStart")):
        if value := getattr(record, name):
            changes[name] = detector.value(value, (None, stored))
    return replace(masked, **changes) if detector.finds else record, finds


def _capture_rank(name: str, rules: Rules) -> Rank:
    rank = rules.rank(name)
    return Rank.CREDENTIAL if rank in (Rank.CREDENTIAL, Rank.PASSWORD) else min(rank, Rank.ORDINARY)
