"""Gives the examples their shop: on a server that it starts or, with --in-process, as an app."""

import secrets

import pytest


def pytest_addoption(parser):
    parser.addoption("--in-process", action="store_true", help="run the example flows without a server")


@pytest.fixture(scope="session")
def tea_shop():
    from example_flows.shop import make_shop

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_PASSWORD", password := secrets.token_urlsafe(12))
        yield make_shop(password)


@pytest.fixture(scope="session")
def klaus_app(tea_shop, pytestconfig):
    return tea_shop if pytestconfig.getoption("in_process") else {}


@pytest.fixture(scope="session")
def klaus_vars(tea_shop, pytestconfig):
    if pytestconfig.getoption("in_process"):
        yield {}
        return
    from example_flows.server import running_server

    with running_server(tea_shop) as port:
        yield {"baseUrl": f"http://127.0.0.1:{port}", "wsUrl": f"ws://127.0.0.1:{port}"}
