"""The templates, for the UI and for the HTML export. Every value is escaped."""

from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_klaus.base.values import ABSENT, as_text, compact, counted
from pytest_klaus.features.drift.text import changes_heading, drift_heading
from pytest_klaus.features.snapshots.advice import snapshot_advice
from pytest_klaus.history.entries import Entry
from pytest_klaus.model.identity import step_id
from pytest_klaus.render import text
from pytest_klaus.render.changes import change_text, from_first_difference, noise_note
from pytest_klaus.render.exchange import conversation, in_written_order, missing_body, shown_body
from pytest_klaus.render.problems import flows_text, problem_text
from pytest_klaus.ui.step_rows import locator_of, step_rows
from pytest_klaus.ui.value_html import ValueHtml


def _as_printable(value: Any) -> Any:
    return text.printable_as_sent(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _link(*segments: str, **query: Any) -> str:
    given = urlencode({key: value for key, value in query.items() if value}, errors="replace")
    return "/" + "/".join(quote(part, safe="", errors="replace") for part in segments) + (f"?{given}" if given else "")


def step_address(entry: Entry) -> str:
    return _link("runs", entry.run_id, "steps", locator_of(entry))


TEMPLATES = Environment(
    loader=PackageLoader("pytest_klaus.ui"),
    autoescape=True,
    finalize=_as_printable,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {
    "link": _link,
    "ABSENT": ABSENT,
    "ValueHtml": ValueHtml,
    "from_first_difference": from_first_difference,
}
TEMPLATES.globals |= dict.fromkeys(("inlined", "reader", "process", "previous", "exit_code", "store"))
TEMPLATES.filters |= {
    function.__name__: function
    for function in (
        *(text.clipped, text.duration, text.local_time, text.short_commit, text.short_id, text.shown_value),
        *(as_text, compact, counted, text.counts_text, drift_heading, noise_note, problem_text, snapshot_advice),
        *(change_text, conversation, in_written_order, locator_of, missing_body, shown_body, step_id, step_rows),
        *(changes_heading, flows_text, step_address),
    )
}
