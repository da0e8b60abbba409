"""What the UI passes to a `klaus run` process in --for-ui, and the reply that the process writes to a file."""

from msgspec import Struct

from pytest_klaus.model.run_records import RunStatus


class RunRequest(Struct):
    reply_file: str
    # With None, pytest only collects.
    run_id: str | None = None
    # The name of the one flow to run, of those in its file.
    flow: str | None = None


class Selection(Struct):
    """pytest's effective options, after `addopts` and conftests have had their say."""

    root: str
    env: str | None
    env_file: str | None
    data_file: str | None
    # The names of the flows that it selected, by file.
    flows: dict[str, list[str]]
    # The files and folders that it could not collect, and why.
    failed: dict[str, str]


class RunReply(Struct):
    selection: Selection | None = None
    # Lets the UI show the status of a run that wrote no history.
    status: RunStatus | None = None
