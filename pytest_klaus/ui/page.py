"""Renders a page for the request at hand."""

from typing import Any

from flask import g

from pytest_klaus.ui.templating import TEMPLATES


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(state=g.get("state", ""), store=g.get("store"), **values)
