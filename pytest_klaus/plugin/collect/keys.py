"""The key of a test: equal for two executions only if the second is another try of the first."""

import hashlib
from collections.abc import Mapping

from pytest_klaus.base.values import dump_json
from pytest_klaus.flow.cases import Case
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets

# A variable may be a password, so its digest is salted and slow to guess at.
_ROUNDS = 10_000


class FlowKeys:
    def __init__(self, run_id: str, variables: Mapping[str, str], data_file: str | None, secrets: Secrets) -> None:
        self._secrets = secrets
        self._common = dump_json(data_file)
        if variables:
            self._common += hashlib.pbkdf2_hmac(
                "sha256", dump_json(sorted(variables.items())), run_id.encode(), _ROUNDS
            )

    def of(self, test_id: str, case: Case | None) -> str:
        row = mask_text(dump_json(case.row).decode(), self._secrets) if case and case.row else ""
        own = dump_json([test_id, case and [case.file, case.environment.name], row])
        return hashlib.blake2b(own + self._common, digest_size=8).hexdigest()
