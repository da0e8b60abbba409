"""What is done above the transport, or only shows in it, also holds for an app."""

from httpbin import app as httpbin

from pytest_klaus.transport.digest import Digest
from pytest_klaus.transport.headers import Repeated


def test_digest(visitor):
    digest = Digest("ada", "pw", lambda proof: None)
    assert visitor.to(httpbin).ask("/digest-auth/auth/ada/pw", answer_challenge=digest.answer).status == 200


def test_a_repeated_header_is_joined_for_wsgi_and_not_for_asgi(visitor):
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"|".join(v for k, v in scope["headers"] if k == b"x-tag")})

    headers = {"X-Tag": Repeated(["a", "b"])}
    assert visitor.to(httpbin).ask("/headers", headers=headers).json["headers"]["X-Tag"] == "a, b"
    assert visitor.to(app).ask("/", headers=headers).text == "a|b"
