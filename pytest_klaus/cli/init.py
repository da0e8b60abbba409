"""klaus init."""

import codecs
import os
from pathlib import Path

import click

from pytest_klaus.base.files import replacing, upward
from pytest_klaus.console.output import print_text

_ENVIRONMENT = "environments/local.yaml"
# Where `klaus import` writes it in a project with no environments yet. For flows/, it would hide the one above.
_IMPORTED_ENVIRONMENT = f"flows/{_ENVIRONMENT}"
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
    _ENVIRONMENT: """\
baseUrl: http://127.0.0.1:8000
# A value from an OS variable or a .env file is masked in history and output:
# token: "{{env.API_TOKEN}}"
""",
    "klaus.config.yaml": """\
run:
  env: local
""",
}
# The files by which pytest may find its rootdir.
_PYTEST_ROOT_FILES = (
    "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py",
)  # fmt: skip
# Each .gitignore pattern, with the spellings that make it unnecessary.
_IGNORED = {".klaus/": (".klaus", ".klaus*", ".klaus/*", ".klaus/**"), ".env": (".env*", "*.env"), ".env.*": (".env*",)}


@click.command()
def init() -> None:
    """Start a project here: a flow, an environment and a configuration. Overwrites nothing."""
    environment = _IMPORTED_ENVIRONMENT if Path(_IMPORTED_ENVIRONMENT).is_file() else _ENVIRONMENT
    files = {environment if name == _ENVIRONMENT else name: text for name, text in _FILES.items()}
    lines = [f"{'created' if _create(Path(name), text) else 'kept':<8} {name}" for name, text in files.items()]
    lines.append(f"{_ignore(Path('.gitignore')):<8} .gitignore")
    lines += ["", f"Set baseUrl in {environment}, then run: pytest flows/"]
    if not any((folder / name).is_file() for folder in upward(Path.cwd()) for name in _PYTEST_ROOT_FILES):
        lines.append("To run pytest from a subfolder too, add an empty pytest.ini here, or it will miss conftest.py.")
    print_text(lines)


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    with replacing(path) as file:
        file.write(text.encode())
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
    with replacing(path) as file:
        file.write(content + (start + "".join(line + ending for line in missing)).encode())
    return "extended"
