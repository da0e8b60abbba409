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
# A value from an OS variable or a .env file is masked in history and output:
# token: "{{env.API_TOKEN}}"
""",
    "klaus.config.yaml": """\
run:
  env: local
mask:
  headers: [Authorization, Proxy-Authorization, Cookie, Set-Cookie, X-Api-Key]
""",
}
# Each .gitignore pattern, with the spellings that make it unnecessary.
_IGNORED = {".klaus/": (".klaus", ".klaus*", ".klaus/*", ".klaus/**"), ".env": (".env*", "*.env"), ".env.*": (".env*",)}


@click.command()
def init() -> None:
    """Start a project here: a flow, an environment and a configuration. Overwrites nothing."""
    lines = [f"{'created' if _create(Path(name), text) else 'kept':<8} {name}" for name, text in _FILES.items()]
    lines.append(f"{_ignore(Path('.gitignore')):<8} .gitignore")
    print_text([*lines, "", "Set baseUrl in environments/local.yaml, then run: pytest flows/"])


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _ignore(path: Path) -> str:
    if _create(path, "".join(f"{pattern}\n" for pattern in _IGNORED)):
        return "created"
    content = path.read_bytes()
    lines = content.removeprefix(codecs.BOM_UTF8).decode("utf-8", "replace").splitlines()
    present = [line.strip().removeprefix("**").lstrip("/") for line in lines]
    missing = [pattern for pattern, spellings in _IGNORED.items() if not set(present) & {pattern, *spellings}]
    if not missing:
        return "kept"
    # In git the last matching line wins, so exceptions such as !.env.example are repeated after the new pattern.
    missing += [line for line in lines if line.startswith("!.env")] if ".env.*" in missing else []
    ending = "\r\n" if b"\r\n" in content else "\n"
    start = ending if content and not content.endswith(b"\n") else ""
    with path.open("ab") as file:
        file.write((start + "".join(line + ending for line in missing)).encode())
    return "extended"
