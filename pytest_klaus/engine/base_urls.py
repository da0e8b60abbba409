"""`baseUrl` and `wsUrl` for an app in this process. A flow never goes half to the app and half to a server."""

from typing import TYPE_CHECKING

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.cases import Case
from pytest_klaus.transport.address import split_url

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps


def default_urls(apps: "Apps", case: Case, scope: Scope) -> dict[str, str]:
    """Empty if the flow is meant for a server."""
    given = {name for name in ("baseUrl", "wsUrl") if scope.has(name) or name in case.flow.written.vars}
    if not given:
        return {"baseUrl": apps.base_url, "wsUrl": "ws" + apps.base_url.removeprefix("http")}
    if "baseUrl" in given:
        return {}
    if _leads_to(apps, case, scope):
        return {"baseUrl": apps.base_url}
    if "baseUrl" in case.flow.variables:
        scope.warnings.append("baseUrl does not default to klaus_app, since wsUrl names a server; set both or neither")
    return {}


def _leads_to(apps: "Apps", case: Case, scope: Scope) -> bool:
    try:
        url = scope.text("{{wsUrl}}") if scope.has("wsUrl") else str(case.flow.written.vars["wsUrl"])
        return apps.transport(split_url(url, "ws")) is not None
    except StepError:
        return False
