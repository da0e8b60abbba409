"""The API under test, in a process of its own."""

import asyncio
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def running_server(delay_ms: int = 0, padding_bytes: int = 200) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.server", str(delay_ms), str(padding_bytes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="ascii") as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def _catalogue(megabytes: int) -> str:
    """Items of 125 bytes. The time of the whole, and a view count in one item of a hundred, differ at each call."""
    views = secrets.randbelow(9000) + 1000
    item = (
        '{"id":%6d,"name":"item %6d","price":%d.25,"tags":["new","sale"],"views":%d,"note":"a tea of the second flush"}'
    )
    items = (item % (n, n, 100 + n % 900, 1000 if n % 100 else views) for n in range(megabytes * 8000))
    return f'{{"at":{time.time()},"items":[{",".join(items)}]}}'


async def _serve(delay_ms: int, padding_bytes: int) -> None:
    from aiohttp import web

    async def answer(request: web.BaseRequest) -> web.Response:
        if delay_ms:
            await asyncio.sleep(delay_ms / 1000)
        if request.method == "POST":
            return web.json_response({"token": secrets.token_hex(16), "user": (await request.json())["user"]})
        if request.path.startswith("/catalogue/"):
            return web.Response(text=_catalogue(int(request.path.rpartition("/")[2])), content_type="application/json")
        number = int(request.path.rpartition("/")[2])
        item = {"id": number, "name": f"item {number}", "tags": ["a", "b"], "text": "x" * padding_bytes}
        return web.json_response(item, status=200 if "Authorization" in request.headers else 401)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
