"""An API that does what each request tells it to, and remembers what it was asked."""

import asyncio
import base64
import itertools
import json
from collections import Counter
from contextlib import contextmanager

from aiohttp import WSMsgType, web

from tests.support.serving import serving


class Api:
    def __init__(self):
        self.requests = []
        self.bodies = []
        self.counts = Counter()
        # What /document answers with, by path: a function of the request's number.
        self.documents = {}
        self.released = False
        self.port = 0
        self._serial = itertools.count(1)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def ws_url(self):
        return f"ws://127.0.0.1:{self.port}"

    @property
    def paths(self):
        return [request.path_qs for request in self.requests]

    async def handle(self, request):
        body = await request.read()
        self.requests.append(request)
        self.bodies.append(body)
        return await getattr(self, request.match_info["verb"], self.echo)(request)

    async def echo(self, request):
        text = (await request.read()).decode("utf-8", "replace")
        headers = {name.lower(): value for name, value in request.headers.items()}
        fields = {"method": request.method, "target": request.raw_path, "headers": headers, "text": text}
        return web.json_response(fields | {"cookies": dict(request.cookies), "query": list(request.query.items())})

    async def mirror(self, request):
        content_type = request.headers.get("Content-Type", "text/plain")
        return web.Response(body=await request.read(), headers={"Content-Type": content_type})

    async def reply(self, request):
        """The query gives `status`, `body` or `hex`, `ms` to wait, and headers."""
        fields = request.query.copy()
        await asyncio.sleep(int(fields.pop("ms", 0)) / 1000)
        body = fields.pop("body", "").encode() + bytes.fromhex(fields.pop("hex", ""))
        fields.setdefault("Content-Type", "application/json")
        return web.Response(status=int(fields.pop("status", 200)), body=body, headers=fields)

    async def count(self, request):
        self.counts[request.path] += 1
        return web.json_response({"count": self.counts[request.path]})

    async def document(self, request):
        return web.json_response(self.documents[request.path](next(self._serial)))

    async def meet(self, request):
        """Answers once `n` requests are waiting at the same time."""
        self.counts[request.path] += 1
        while self.counts[request.path] < int(request.query["n"]):
            await asyncio.sleep(0.01)
        return web.json_response({})

    async def hold(self, request):
        while not self.released:
            await asyncio.sleep(0.01)
        return web.json_response({})

    async def token(self, request):
        form = await request.post()
        basic = "Basic " + base64.b64encode(b"client:right-secret").decode()
        in_header = request.headers.get("Authorization") == basic and "form-only" not in request.path
        if not (in_header or form.get("client_secret") == "right-secret"):
            return web.json_response({"error": "invalid_client"}, status=401)
        life = int(request.query.get("life", 3600))
        return web.json_response({"access_token": f"issued-token-{next(self._serial)}", "expires_in": life})

    async def strict(self, request):
        """A token endpoint that takes credentials in one `way`, and percent-decodes no header."""
        form = await request.post()
        header = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        given = header if request.query["way"] == "basic" else f"{form.get('client_id')}:{form.get('client_secret')}"
        if given not in ("client:right-secret", "client:k+3/x=#y"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form.get("scope") != "read":
            return web.json_response({"error": request.query.get("error", "invalid_scope")}, status=400)
        return web.json_response({"access_token": "issued-token"})

    async def events(self, request):
        """Sends each `data` or `hex` of the query, or else the cookies it got, and stays open if told to."""
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        decoded = [bytes.fromhex(text).decode() for text in request.query.getall("hex", [])]
        for data in request.query.getall("data", decoded or [json.dumps(dict(request.cookies))]):
            await stream.write(f"data: {data}\n\n".encode())
        while "stay" in request.query:
            await asyncio.sleep(0.01)
        return stream

    async def socket(self, request):
        """Says each `say`, then closes with `close` or else echoes."""
        peer = web.WebSocketResponse(protocols=["graphql-transport-ws"])
        await peer.prepare(request)
        for text in request.query.getall("say", []):
            await (peer.send_bytes(b"\x00\xff") if text == "binary" else peer.send_str(text))
        if "close" in request.query:
            await peer.close(code=int(request.query["close"]), message=b"told to")
        async for message in peer:
            if message.type == WSMsgType.TEXT:
                await peer.send_str(message.data)
        return peer


@contextmanager
def running_api(tls=None):
    api, application = Api(), web.Application(client_max_size=2**26)
    application.router.add_route("*", "/{verb:[a-z]*}{rest:.*}", api.handle)
    with serving(application, tls) as api.port:
        yield api
