"""What the UI asks of a `klaus run` process, and what that process answers."""

from msgspec import Struct

from pytest_klaus.run_records import RunStatus


class RunRequest(Struct):
    reply_file: str
    # Without one nothing is run: pytest only collects.
    run_id: str | None = None


class Selection(Struct):
    """What pytest has made of its options, those of `addopts` and of conftests included."""

    root: str
    env: str | None
    env_file: str | None
    data_file: str | None
    # The files of the flows that it selected.
    files: list[str]


class RunReply(Struct):
    selection: Selection | None = None
    # The run's, even if it wrote no history.
    status: RunStatus | None = None
