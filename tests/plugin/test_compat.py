"""What plugin/compat/ leans on. If one of these fails after an upgrade, pytest or xdist has changed."""

from types import SimpleNamespace

import pytest

from pytest_klaus.plugin.compat import fixtures
from pytest_klaus.plugin.compat.step_reports import uncount_failure


@pytest.fixture
def narrow():
    return 1


@pytest.fixture(scope="module")
def wide_request(request):
    return request


@pytest.fixture(params=[1])
def with_params(request):
    return request.param


def test_a_scope_mismatch_is_told_from_another_failure(wide_request):
    with pytest.raises(pytest.fail.Exception) as raised:
        wide_request.getfixturevalue("narrow")
    assert fixtures.is_scope_mismatch(raised.value)
    assert not fixtures.is_scope_mismatch(pytest.fail.Exception("no database"))


def test_a_missing_parameter_is_recognised(request):
    call = pytest.CallInfo.from_call(lambda: request.getfixturevalue("with_params"), "setup")
    assert fixtures.lacks_a_parameter(pytest.TestReport.from_item_and_call(request.node, call))


def test_an_item_can_be_given_a_subclass(request):
    class Special(pytest.Function):
        pass

    item = pytest.Function.from_parent(request.node.parent, name="made", callobj=lambda: None)
    assert [type(found) for found in fixtures.as_subclass([item], Special)] == [Special]


def test_an_xdist_without_its_failure_count_is_left_alone():
    counting, other = SimpleNamespace(countfailures=1), SimpleNamespace()
    uncount_failure(counting), uncount_failure(other), uncount_failure(None)
    assert (counting.countfailures, vars(other)) == (0, {})
