"""A small tea shop's API, for the example flows to test."""

import asyncio
import base64
import itertools
import json
import secrets
from datetime import UTC, datetime

from aiohttp import web

EMAIL = "customer@example.test"
PRODUCTS = [
    {"sku": "sencha", "name": "Sencha", "price": 8.5, "tags": ["green", "japan"]},
    {"sku": "assam", "name": "Assam", "price": 6, "tags": ["black", "india"]},
    {"sku": "rooibos", "name": "Rooibos", "price": 5, "tags": ["herbal"]},
]


def refusal(kind, message):
    return kind(text=json.dumps({"error": message}), content_type="application/json")


class Shop:
    def __init__(self, password):
        self.password = password
        self.tokens = set()
        self.orders = {}
        self.imports = {}
        self.ids = itertools.count(1001)

    def new_token(self):
        self.tokens.add(token := secrets.token_hex(16))
        return token

    def require_token(self, request):
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise refusal(web.HTTPUnauthorized, "sign in first")

    def order(self, request):
        self.require_token(request)
        if request.match_info["id"] not in self.orders:
            raise refusal(web.HTTPNotFound, "no such order")
        return self.orders[request.match_info["id"]]

    async def login(self, request):
        if await request.json() != {"email": EMAIL, "password": self.password}:
            raise refusal(web.HTTPUnauthorized, "wrong email or password")
        return web.json_response({"token": self.new_token()})

    async def oauth_token(self, request):
        if (
            request.headers.get("Authorization")
            != "Basic " + base64.b64encode(f"till:{self.password}".encode()).decode()
        ):
            raise refusal(web.HTTPUnauthorized, "invalid_client")
        return web.json_response({"access_token": self.new_token(), "token_type": "Bearer", "expires_in": 3600})

    async def me(self, request):
        self.require_token(request)
        return web.json_response({"email": EMAIL, "roles": ["customer"]})

    async def products(self, request):
        tag = request.query.get("tag")
        return web.json_response({"items": [product for product in PRODUCTS if not tag or tag in product["tags"]]})

    async def graphql(self, request):
        sku = (await request.json())["variables"]["sku"]
        found = ({"name": product["name"], "price": product["price"]} for product in PRODUCTS if product["sku"] == sku)
        return web.json_response({"data": {"product": next(found, None)}})

    async def create_order(self, request):
        self.require_token(request)
        wanted = await request.json()
        price = next(product["price"] for product in PRODUCTS if product["sku"] == wanted["sku"])
        order = wanted | {"id": next(self.ids), "total": price * wanted["quantity"]}
        self.orders[str(order["id"])] = order | {"createdAt": datetime.now(UTC).isoformat()}
        return web.json_response(self.orders[str(order["id"])], status=201)

    async def read_order(self, request):
        return web.json_response(self.order(request))

    async def delete_order(self, request):
        del self.orders[str(self.order(request)["id"])]
        return web.Response(status=204)

    async def pay(self, request):
        self.require_token(request)
        order_id = (await request.json())["orderId"]
        if not isinstance(order_id, int):
            raise refusal(web.HTTPUnprocessableEntity, "orderId must be a number")
        return web.json_response({"orderId": order_id, "paid": True})

    async def brew(self, request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        for state in ("heating", "steeping", "ready"):
            await stream.write(f"event: progress\ndata: {json.dumps({'state': state})}\n\n".encode())
            await asyncio.sleep(0.01)
        return stream

    async def prices(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "welcome"})
        async for message in socket:
            for product in PRODUCTS:
                if product["sku"] == message.json().get("subscribe"):
                    await socket.send_json({"type": "price", "sku": product["sku"], "price": product["price"]})
        return socket

    async def start_import(self, request):
        rows = (await request.post())["file"].file.read().splitlines()[1:]
        key = str(next(self.ids))
        self.imports[key] = iter([{"state": "queued"}, {"state": "running"}]), {"state": "done", "rows": len(rows)}
        return web.json_response({"state": "queued"}, status=202, headers={"Location": f"/imports/{key}"})

    async def read_import(self, request):
        return web.json_response(next(*self.imports[request.match_info["id"]]))

    async def sign_in_form(self, request):
        csrf = secrets.token_hex(8)
        page = web.Response(text=f'<form><input name="csrf" value="{csrf}"></form>', content_type="text/html")
        page.set_cookie("csrf", csrf)
        return page

    async def sign_in(self, request):
        if dict(await request.post()) != {
            "csrf": request.cookies.get("csrf"),
            "email": EMAIL,
            "password": self.password,
        }:
            raise web.HTTPForbidden
        onward = web.Response(status=303, headers={"Location": "/account"})
        onward.set_cookie("session", self.new_token(), httponly=True)
        return onward

    async def account(self, request):
        if request.cookies.get("session") not in self.tokens:
            raise web.HTTPForbidden
        return web.Response(text=f"<h1>Signed in as {EMAIL}</h1>", content_type="text/html")


def make_shop(password):
    shop, application = Shop(password), web.Application()
    application.add_routes(
        [
            web.post("/login", shop.login),
            web.post("/oauth/token", shop.oauth_token),
            web.get("/me", shop.me),
            web.get("/products", shop.products),
            web.post("/graphql", shop.graphql),
            web.post("/orders", shop.create_order),
            web.get("/orders/{id}", shop.read_order),
            web.delete("/orders/{id}", shop.delete_order),
            web.post("/payments", shop.pay),
            web.get("/brew", shop.brew),
            web.get("/prices", shop.prices),
            web.post("/imports", shop.start_import),
            web.get("/imports/{id}", shop.read_import),
            web.get("/sign-in", shop.sign_in_form),
            web.post("/sign-in", shop.sign_in),
            web.get("/account", shop.account),
        ]
    )
    return application
