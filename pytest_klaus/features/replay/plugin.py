"""--klaus-replay and --klaus-record."""

import os
from pathlib import Path

import pytest

from pytest_klaus.base.errors import UsageError
from pytest_klaus.features.replay.recordings import ReplaySource
from pytest_klaus.history.store import FOLDER
from pytest_klaus.plugin.options import asked_reports
from pytest_klaus.render.text import printable

_SOURCE = pytest.StashKey[ReplaySource]()


def check_options(config: pytest.Config) -> None:
    """Runs before collection. On a usage error the reports are overwritten, so that CI shows no stale green one."""
    try:
        _check(config)
    except pytest.UsageError as error:
        if reports := asked_reports(config.option, config.invocation_params.dir):
            from pytest_klaus.features.reports.plugin import replace_reports

            replace_reports(reports, [str(error)])
        raise


def _check(config: pytest.Config) -> None:
    options = config.option
    if options.klaus_record is None:
        source_of(config)
    elif options.klaus_replay is not None:
        raise pytest.UsageError("--klaus-record and --klaus-replay cannot be used together")
    elif options.klaus_until is not None:
        raise pytest.UsageError("--klaus-record needs whole flows, so it cannot be used with --klaus-until")
    elif os.path.basename(folder := record_folder(config)) == FOLDER or os.path.exists(folder / FOLDER):
        raise pytest.UsageError("--klaus-record needs a folder apart from history, such as recordings")
    elif folder == config.invocation_params.dir or (os.path.exists(folder) and not os.path.isdir(folder)):
        raise pytest.UsageError(printable(f'--klaus-record needs a folder of its own, not "{options.klaus_record}"'))


def record_folder(config: pytest.Config) -> Path:
    return Path(os.path.normpath(config.invocation_params.dir / config.option.klaus_record))


def source_of(config: pytest.Config) -> ReplaySource:
    if _SOURCE not in config.stash:
        try:
            config.stash[_SOURCE] = ReplaySource(config.option.klaus_replay, config.invocation_params.dir)
        except UsageError as error:
            raise pytest.UsageError(printable(f"cannot replay: {error}")) from None
    return config.stash[_SOURCE]
