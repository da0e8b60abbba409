"""A run's step lines, kept until it ends for a report or a recording. They are there even if history is off."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import msgspec

from pytest_klaus.base.values import dump_json, parse_line
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import summarize
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.history.writer import StepWriter
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.runs import Run


class Spool:
    """The lines wait in a file without a name, which is gone even if the process is killed."""

    def __init__(self) -> None:
        self.write_error: OSError | None = None
        self._file: IO[bytes] | None = None

    def add(self, record: StepRecord) -> None:
        try:
            self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115
            self._file.write(dump_json(record) + b"\n")
        except OSError as error:
            self.write_error = error

    @contextmanager
    def stored_run(self, run: Run, masker: Masker) -> Iterator[StoredRun]:
        """The run as if from history, with all credentials masked. Raises OSError."""
        # Only a later line may show that a value is a credential.
        for record in self._records():
            if not record.credentials_masked:
                masker.learn(record)
        with TemporaryDirectory(prefix="klaus-") as folder:
            with closing(StepWriter(Path(folder))) as writer:
                for record in self._records():
                    writer.write(masker.stored(record))
            reader = Reader(Path(folder))
            entries = sorted((entry for file in reader.files for entry in reader.entries(file)), key=Entry.order)
            yield StoredRun(reduce(Run.joined, summarize(entries).values(), run), entries)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _records(self) -> Iterator[StepRecord]:
        if self._file:
            with open(self._file.fileno(), "rb", closefd=False) as lines:
                lines.seek(0)
                # A full disk may have cut a line short.
                parsed = (line for line in map(parse_line, lines) if isinstance(line, dict))
                yield from (msgspec.convert(line, StepRecord) for line in parsed)
