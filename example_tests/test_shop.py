"""Ordinary tests, which know nothing of klaus. Run them with --klaus-watch."""

import os

import pytest
from starlette.testclient import TestClient


@pytest.fixture(scope="module")
def client(tea_shop):
    with TestClient(tea_shop) as client:
        login = {"email": "customer@example.test", "password": os.environ["SHOP_PASSWORD"]}
        client.headers["Authorization"] = f"Bearer {client.post('/login', json=login).json()['token']}"
        yield client


def test_who_am_i(client):
    assert "customer" in client.get("/me").json()["roles"]


@pytest.mark.parametrize("sku", ["assam", "sencha"])
def test_an_order_is_kept(client, sku):
    order = client.post("/orders", json={"sku": sku, "quantity": 2}).json()
    assert client.get(f"/orders/{order['id']}").json()["quantity"] == 2


def test_a_wrong_password(client):
    assert client.post("/login", json={"email": "customer@example.test", "password": "guess"}).status_code == 401
