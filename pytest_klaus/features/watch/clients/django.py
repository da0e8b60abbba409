"""Django's test clients, on which Django REST framework's APIClient is built."""

from contextlib import suppress
from typing import Any

from pytest_klaus.features.watch.calls import App
from pytest_klaus.features.watch.clients import wsgi
from pytest_klaus.features.watch.patches import Patches, Sending
from pytest_klaus.transport.apps.routes import of_django


def watch(test: Any, patches: Patches) -> None:
    def document(path: str) -> str | None:
        response = test.Client(raise_request_exception=False).get(path)
        return str(response.getvalue().decode()) if response.status_code == 200 else None

    class Request(Sending):
        body_key = "wsgi.input"

        def before(self) -> None:
            self.call.app = App(test.Client, "", document)
            self.describe(self.keywords, "; ".join(f"{c.key}={c.coded_value}" for c in self.client.cookies.values()))
            payload: Any = self.keywords.get(self.body_key)
            if isinstance(payload, test.FakePayload) and not payload.read_started:
                # It can be read only once.
                self.call.body = payload.read()
                self.keywords[self.body_key] = test.FakePayload(self.call.body)
            elif payload is not None:
                self.call.body = None

        def describe(self, request: dict[str, Any], cookies: str) -> None:
            wsgi.describe(self.call, {"HTTP_COOKIE": cookies} | self.client.defaults | request)

        def answered(self, response: Any) -> Any:
            call = self.call
            cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
            call.status, call.response_headers = response.status_code, [*response.items(), *cookies]
            call.is_compressed = True
            if not response.streaming:
                call.content = response.content
            elif getattr(response, "is_async", False):
                response.streaming_content = call.reading_async(response.streaming_content)
            else:
                response.streaming_content = call.reading(response.streaming_content)
            request = getattr(response, "wsgi_request", None) or getattr(response, "asgi_request", None)
            call.route = of_django(getattr(request, "resolver_match", None))
            return response

        def raised(self) -> None:
            with suppress(Exception):
                self.call.route = of_django(test.resolve(self.keywords.get("PATH_INFO") or self.keywords["path"]))

    class AsyncRequest(Request):
        body_key = "_body_file"

        def describe(self, request: dict[str, Any], cookies: str) -> None:
            call, headers = self.call, request.get("headers", ())
            call.method = request.get("method", "GET")
            call.headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
            call.headers += [("cookie", cookies)] if cookies else []
            call.url = wsgi.url(
                request.get("scheme", "http"), "testserver", request.get("path", "/"), request.get("query_string", "")
            )

    patches.around(test.Client, "request", Request)
    patches.around(test.AsyncClient, "request", AsyncRequest)
