"""A small tea shop's API, for the example flows to test. It is an ASGI app."""

import asyncio
import base64
import hmac
import itertools
import json
import secrets
from collections import defaultdict
from datetime import UTC, datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute

EMAIL = "customer@example.test"
ROLES = {EMAIL: "customer", "clerk@example.test": "clerk", "owner@example.test": "owner"}
PAGE_SIZE = 2
PRODUCTS = [
    {"sku": "sencha", "name": "Sencha", "price": 8.5, "tags": ["green", "japan"]},
    {"sku": "assam", "name": "Assam", "price": 6, "tags": ["black", "india"]},
    {"sku": "rooibos", "name": "Rooibos", "price": 5, "tags": ["herbal"]},
]


async def refusal(request, error):
    return JSONResponse({"error": error.detail}, error.status_code)


class Shop:
    def __init__(self, password):
        self.password = password
        self.tokens = {}
        self.baskets = defaultdict(list)
        self.orders = {}
        self.imports = {}
        self.ids = itertools.count(1001)

    def new_token(self, email=EMAIL):
        self.tokens[token := secrets.token_hex(16)] = email
        return token

    def require_token(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.tokens:
            raise HTTPException(401, "sign in first")
        return token

    def order(self, request):
        self.require_token(request)
        if request.path_params["id"] not in self.orders:
            raise HTTPException(404, "no such order")
        return self.orders[request.path_params["id"]]

    async def login(self, request):
        given = await request.json()
        if given.get("email") not in ROLES or given.get("password") != self.password:
            raise HTTPException(401, "wrong email or password")
        return JSONResponse({"token": self.new_token(given["email"])})

    async def oauth_token(self, request):
        if (
            request.headers.get("Authorization")
            != "Basic " + base64.b64encode(f"till:{self.password}".encode()).decode()
        ):
            raise HTTPException(401, "invalid_client")
        return JSONResponse({"access_token": self.new_token(), "token_type": "Bearer", "expires_in": 3600})

    async def me(self, request):
        email = self.tokens[self.require_token(request)]
        return JSONResponse({"email": email, "roles": [ROLES[email]]})

    async def takings(self, request):
        if ROLES[self.tokens[self.require_token(request)]] != "owner":
            raise HTTPException(403, "only the owner may see this")
        return JSONResponse({"today": 412.5})

    async def price_list(self, request):
        start = int(request.query_params.get("from", 0))
        end = start + PAGE_SIZE
        items = sorted(PRODUCTS, key=lambda product: product["price"])[start:end]
        return JSONResponse({"items": items, "next": f"/price-list?from={end}" if end < len(PRODUCTS) else None})

    async def delivery(self, request):
        signature = hmac.new(self.password.encode(), await request.body(), "sha256").hexdigest()
        if request.headers.get("X-Signature") != f"sha256={signature}":
            raise HTTPException(401, "wrong signature")
        return Response(status_code=204)

    async def read_basket(self, request):
        return JSONResponse({"count": len(self.baskets[self.require_token(request)])})

    async def add_to_basket(self, request):
        basket = self.baskets[self.require_token(request)]
        basket.append(await request.json() | {"line": len(basket) + 1})
        return JSONResponse(basket[-1], 201)

    async def basket_events(self, request):
        basket = self.baskets[self.require_token(request)]

        async def additions(seen):
            while True:
                for item in basket[seen:]:
                    seen += 1
                    yield f"event: added\ndata: {json.dumps(item)}\n\n"
                await asyncio.sleep(0.01)

        return StreamingResponse(additions(len(basket)), media_type="text/event-stream")

    async def products(self, request):
        tag = request.query_params.get("tag")
        return JSONResponse({"items": [product for product in PRODUCTS if not tag or tag in product["tags"]]})

    async def graphql(self, request):
        sku = (await request.json())["variables"]["sku"]
        found = ({"name": product["name"], "price": product["price"]} for product in PRODUCTS if product["sku"] == sku)
        return JSONResponse({"data": {"product": next(found, None)}})

    async def create_order(self, request):
        self.require_token(request)
        wanted = await request.json()
        price = next(product["price"] for product in PRODUCTS if product["sku"] == wanted["sku"])
        order = wanted | {"id": next(self.ids), "total": price * wanted["quantity"]}
        self.orders[str(order["id"])] = order | {"createdAt": datetime.now(UTC).isoformat()}
        return JSONResponse(self.orders[str(order["id"])], 201)

    async def read_order(self, request):
        return JSONResponse(self.order(request))

    async def delete_order(self, request):
        del self.orders[str(self.order(request)["id"])]
        return Response(status_code=204)

    async def pay(self, request):
        self.require_token(request)
        order_id = (await request.json())["orderId"]
        if not isinstance(order_id, int):
            raise HTTPException(422, "orderId must be a number")
        return JSONResponse({"orderId": order_id, "paid": True})

    async def brew(self, request):
        async def progress():
            for state in ("heating", "steeping", "ready"):
                yield f"event: progress\ndata: {json.dumps({'state': state})}\n\n"
                await asyncio.sleep(0.01)

        return StreamingResponse(progress(), media_type="text/event-stream")

    async def prices(self, socket):
        await socket.accept()
        await socket.send_json({"type": "welcome"})
        async for message in socket.iter_json():
            for product in PRODUCTS:
                if product["sku"] == message.get("subscribe"):
                    await socket.send_json({"type": "price", "sku": product["sku"], "price": product["price"]})

    async def start_import(self, request):
        async with request.form() as form:
            rows = (await form["file"].read()).splitlines()[1:]
        key = str(next(self.ids))
        self.imports[key] = iter([{"state": "queued"}, {"state": "running"}]), {"state": "done", "rows": len(rows)}
        return JSONResponse({"state": "queued"}, 202, headers={"Location": f"/imports/{key}"})

    async def read_import(self, request):
        return JSONResponse(next(*self.imports[request.path_params["id"]]))

    async def sign_in_form(self, request):
        csrf = secrets.token_hex(8)
        page = HTMLResponse(f'<form><input name="csrf" value="{csrf}"></form>')
        page.set_cookie("csrf", csrf)
        return page

    async def sign_in(self, request):
        if dict(await request.form()) != {
            "csrf": request.cookies.get("csrf"),
            "email": EMAIL,
            "password": self.password,
        }:
            raise HTTPException(403)
        onward = RedirectResponse("/account", 303)
        onward.set_cookie("session", self.new_token(), httponly=True)
        return onward

    async def account(self, request):
        if request.cookies.get("session") not in self.tokens:
            raise HTTPException(403)
        return HTMLResponse(f"<h1>Signed in as {EMAIL}</h1>")


def make_shop(password):
    shop = Shop(password)
    routes = [
        Route("/login", shop.login, methods=["POST"]),
        Route("/oauth/token", shop.oauth_token, methods=["POST"]),
        Route("/me", shop.me),
        Route("/products", shop.products),
        Route("/price-list", shop.price_list),
        Route("/takings", shop.takings),
        Route("/deliveries", shop.delivery, methods=["POST"]),
        Route("/basket", shop.read_basket),
        Route("/basket", shop.add_to_basket, methods=["POST"]),
        Route("/basket/events", shop.basket_events),
        Route("/graphql", shop.graphql, methods=["POST"]),
        Route("/orders", shop.create_order, methods=["POST"]),
        Route("/orders/{id}", shop.read_order),
        Route("/orders/{id}", shop.delete_order, methods=["DELETE"]),
        Route("/payments", shop.pay, methods=["POST"]),
        Route("/brew", shop.brew),
        WebSocketRoute("/prices", shop.prices),
        Route("/imports", shop.start_import, methods=["POST"]),
        Route("/imports/{id}", shop.read_import),
        Route("/sign-in", shop.sign_in_form),
        Route("/sign-in", shop.sign_in, methods=["POST"]),
        Route("/account", shop.account),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refusal})
