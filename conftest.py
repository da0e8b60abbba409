"""Starts the shop that example_flows/ tests, and tells the flows where it is."""

import secrets

import pytest


@pytest.fixture(scope="session")
def klaus_vars():
    from example_flows.serving import serving
    from example_flows.shop import make_shop

    password = secrets.token_urlsafe(12)
    with pytest.MonkeyPatch.context() as patch, serving(make_shop(password)) as port:
        patch.setenv("SHOP_PASSWORD", password)
        yield {"baseUrl": f"http://127.0.0.1:{port}", "wsUrl": f"ws://127.0.0.1:{port}"}
