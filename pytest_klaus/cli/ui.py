"""klaus ui."""

from importlib.util import find_spec
from pathlib import Path

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.console import reading
from pytest_klaus.console.output import print_bytes, say


@click.command()
@click.option("-p", "--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 4884. 0 picks a free one.")
@click.option("-H", "--host", metavar="ADDRESS", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@reading.dir_option
def ui(port: int | None, host: str | None, no_open: bool, folder: Path | None) -> None:
    """Browse history and run flows in the browser."""
    if not (find_spec("flask") and find_spec("waitress")):
        raise UsageError('klaus ui needs the ui extra: pip install "pytest-klaus[ui]"')
    import webbrowser
    from threading import Thread

    from pytest_klaus.flow.outside_pytest import catalog_for
    from pytest_klaus.ui.app import UiServer
    from pytest_klaus.ui.processes import RunProcesses
    from pytest_klaus.ui.stores import Stores

    settings = catalog_for().config(Path.cwd()).ui
    stores = Stores(Path.cwd(), reading.store(folder) if folder else None)
    processes = RunProcesses(stores)
    server = UiServer(host or settings.host, settings.port if port is None else port, stores, processes)
    if not server.is_loopback:
        say("warning: other machines can reach this address, and the token and all history travel unencrypted")
    print_bytes([f"{server.url}\n".encode()])
    if settings.open and not no_open:
        Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    server.serve()
    if processes.running():
        say("stopping the run, and waiting for its cleanup")
        processes.stop_and_wait()
