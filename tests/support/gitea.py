"""A real Git server on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
import requests

from tests.support.project import wait_until

SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(tmp_path_factory):
    """Its URL, and the password of its administrator."""
    if not (shutil.which("gitea") or os.environ.get("KLAUS_REQUIRE_GITEA")):
        pytest.skip("needs gitea on the PATH")
    folder, password = tmp_path_factory.mktemp("gitea"), secrets.token_hex(8)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "app.ini").write_text(SETTINGS.format(port=port), encoding="utf-8")
    command = ["gitea", "--work-path", folder, "--config", folder / "app.ini"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": os.environ | {"HOME": str(folder)}}
    user = ["--admin", "--username=ada", f"--password={password}", "--email=ada@example.test"]
    for arguments in (["migrate"], ["admin", "user", "create", *user, "--must-change-password=false"]):
        subprocess.run([*command, *arguments], check=True, **quiet)

    def answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/api/v1/version", timeout=10).ok

    with subprocess.Popen([*command, "web"], **quiet) as server:
        try:
            wait_until(answers)
            yield f"http://127.0.0.1:{port}", password
        finally:
            server.kill()
