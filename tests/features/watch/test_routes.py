import random
import string
import uuid

import pytest

from pytest_klaus.compare.routes import framework_route, guessed_route


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/", "/"),
        ("/api/v1/users/17/", "/api/v1/users/{id}/"),
        ("/.well-known/openid-configuration", "/.well-known/openid-configuration"),
        ("/oauth2/token", "/oauth2/token"),
        ("/users/ada%40example.test/resetPassword", "/users/{id}/resetPassword"),
        ("/reports/2026-08-08.csv", "/reports/{id}.csv"),
        ("/orders/ORD-17/line_items", "/orders/{id}/line_items"),
        ("/graphql", "/graphql"),
        ("/st%C3%A4dte/New%20York", "/städte/{id}"),
    ],
)
def test_a_guess(path, route):
    assert guessed_route(path) == route


def test_a_random_id_never_makes_another_route():
    chance = random.Random(1)
    alphabets = [(string.hexdigits[:16], 8), (string.ascii_lowercase, 32), (string.ascii_letters + string.digits, 21)]
    ids = ["".join(chance.choices(letters, k=length)) for letters, length in alphabets for _ in range(2000)]
    ids += [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(500)]
    assert {guessed_route(f"/items/{text}") for text in ids} == {"/items/{id}"}


@pytest.mark.parametrize(
    ("path", "template", "values", "route"),
    [
        ("/api/items/items", "/{name}", {"name": "items"}, "/api/items/{name}"),
        ("/shops/oslo/items/3", "/items/{id:int}", {"shop": "oslo", "id": 3}, "/shops/{shop}/items/{id}"),
        ("/files/a/b.txt", "/files/<path:rest>", {"rest": "a/b.txt"}, "/files/{rest}"),
        ("/items", "", {}, "/items"),
        ("/other", "/items/{id}", {}, None),
    ],
)
def test_a_frameworks_template(path, template, values, route):
    assert framework_route(path, template, values) == route
