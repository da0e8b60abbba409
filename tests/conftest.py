import signal

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from tests.support.api import running_api
from tests.support.engine import Flows
from tests.support.gitea import gitea as gitea
from tests.support.project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    starts_processes = not {"project", "shared_project", "browser"}.isdisjoint(item.fixturenames)
    if (
        starts_processes
        or item.path.stem in ("test_newman", "test_verdicts", "test_hostile_servers")
        or is_hypothesis_test(item.obj)
    ):
        item.add_marker(pytest.mark.slow)


@pytest.fixture
def api():
    with running_api() as server:
        yield server


@pytest.fixture
def project(tmp_path, api):
    return Project(tmp_path, api)


@pytest.fixture
def flows(tmp_path, api):
    return Flows(tmp_path, api)


@pytest.fixture(scope="module")
def shared_flows(tmp_path_factory):
    with running_api() as server:
        yield Flows(tmp_path_factory.mktemp("shared"), server)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose tests all look at one run."""
    with running_api() as server:
        yield Project(tmp_path_factory.mktemp("shared"), server)
