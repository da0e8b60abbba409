"""Renders a page for the request at hand."""

from typing import Any

from flask import g

from pytest_klaus.ui.templating import TEMPLATES


def render(template: str, **values: Any) -> str:
    common = {name: g.get(name, "") for name in ("state", "store", "other_stores")}
    return TEMPLATES.get_template(template).render(**common, **values)
