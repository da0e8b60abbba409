"""The project's flows, and starting and stopping a run of them."""

from flask import abort, redirect, request
from werkzeug import Response

from pytest_klaus.ui.flow_list import FlowFinder, FlowList
from pytest_klaus.ui.page import render
from pytest_klaus.ui.processes import OneFlow, RunProcesses


class FlowPages:
    def __init__(self, processes: RunProcesses, finder: FlowFinder) -> None:
        self._processes = processes
        self._finder = finder
        self._last_env: str | None = None

    def flows(self) -> str:
        if "env" in request.args:
            self._last_env = request.args["env"] or None
        env = self._last_env
        return self._page(self._finder.find(env), env)

    def start(self) -> Response | tuple[str, int]:
        """These checks only give a quicker, clearer refusal. The `klaus run` process enforces them itself."""
        env, file = request.form.get("env") or None, request.form.get("file")
        if not self._processes.can_start:
            abort(403, "This history is not the project's own, so flows cannot be run from here.")
        if env and not env.isprintable():
            abort(400, "This is not the name of an environment.")
        found = self._finder.find(env)
        chosen = [f for f in found.flows if f.key == file or (file is None and (f.is_selected or f.problems))]
        if not chosen:
            why, code = f"{file} is no longer there" if file else "pytest selects no flow", 404
        elif any(flow.can_run for flow in chosen):
            one = OneFlow(chosen[0].path, chosen[0].cases[0].flow.name) if file else None
            if process := self._processes.start(one, env):
                return redirect(f"/runs/{process.run_id}", 303)
            why, code = "another run is under way", 409
        elif any(flow.is_protected for flow in chosen):
            why, code = "the environment is protected", 403
        else:
            why, code = f"{chosen[0].file} is invalid", 400
        return self._page(found, env, refusal=why), code

    def stop(self, name: str) -> Response:
        if (process := self._processes.by_run_id.get(name)) is None:
            abort(404, "This run was not started from here. Stop it where it was started.")
        process.stop()
        return redirect(f"/runs/{process.run_id}", 303)

    def _page(self, found: FlowList, env: str | None, refusal: str = "") -> str:
        return render("flows.html", **found._asdict(), env=env, processes=self._processes, refusal=refusal)
