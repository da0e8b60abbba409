"""--klaus-watch: history and checks for the requests that Python tests send with their own clients."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence

from pytest_klaus.base.options import Option


def _host(text: str) -> str:
    from pytest_klaus.base.urls import HOST_PATTERN

    if not HOST_PATTERN.fullmatch(text):
        raise ArgumentTypeError("write HOST, *.DOMAIN or HOST:PORT")
    return text


OPTIONS = [
    Option("watch", "Record the requests that Python tests send to an app in this process", is_of_run=False),
    Option("watch-host", "Also record those to this host", "HOST", parse=_host, is_repeatable=True, is_of_run=False),
]


def is_used(options: Namespace, cases: Sequence[object]) -> bool:
    return bool(options.klaus_watch or options.klaus_watch_host)
