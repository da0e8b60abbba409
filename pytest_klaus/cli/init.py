"""klaus init."""

import codecs
from pathlib import Path

import click

from pytest_klaus.cli.output import print_text

_FILES = {
    "flows/first.yaml": """\
name: first flow
env: local
steps:
  - name: the API answers
    request:
      method: GET
      url: "{{baseUrl}}/"
    assert:
      status: 200
""",
    "environments/local.yaml": """\
baseUrl: http://127.0.0.1:8000
# A value from an OS variable is masked in history and output:
# token: "{{env.API_TOKEN}}"
""",
    "klaus.config.yaml": """\
run:
  env: local
mask:
  headers: [Authorization, Proxy-Authorization, Cookie, Set-Cookie, X-Api-Key]
""",
}


@click.command()
def init() -> None:
    """Start a project here: a flow, an environment and a configuration. Overwrites nothing."""
    lines = [f"{'created' if _create(Path(name), text) else 'kept':<8} {name}" for name, text in _FILES.items()]
    lines.append(f"{_ignore_history(Path('.gitignore')):<8} .gitignore")
    print_text([*lines, "", "Set baseUrl in environments/local.yaml, then run: pytest flows/"])


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _ignore_history(path: Path) -> str:
    if _create(path, ".klaus/\n"):
        return "created"
    content = path.read_bytes()
    patterns = (
        line.strip().removeprefix(b"**").strip(b"/*") for line in content.removeprefix(codecs.BOM_UTF8).splitlines()
    )
    if b".klaus" in patterns:
        return "kept"
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    with path.open("ab") as file:
        file.write((ending if content and not content.endswith(b"\n") else b"") + b".klaus/" + ending)
    return "extended"
