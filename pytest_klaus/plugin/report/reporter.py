"""The controller's side of a run: history, the hook, the summary, reports and the exit code.

An xdist controller makes one before it knows of any flow, so its imports wait until they are needed.
"""

import sys
import threading
import traceback
from collections.abc import Callable, Generator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.plugin import signals
from pytest_klaus.plugin.compat.step_reports import StepReports
from pytest_klaus.plugin.feature import Features
from pytest_klaus.plugin.options import is_only_looking, is_watching, typed_gates
from pytest_klaus.plugin.registry import registered

if TYPE_CHECKING:
    from pytest_klaus.model.outcomes import FlowOutcome, RunOutcome
    from pytest_klaus.model.records import StepRecord
    from pytest_klaus.plugin.events import Event
    from pytest_klaus.plugin.live_run import LiveRun


_TESTS_RAN = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_HOOK = "hook"
_INTERRUPTION = "interruption"


def _print(text: str) -> None:
    """In UTF-8, which is what a CI system reads, even where stdout is cp1252."""
    if buffer := getattr(sys.stdout, "buffer", None):
        sys.stdout.flush()
        buffer.write(f"{text}\n".encode("utf-8", "backslashreplace"))
        buffer.flush()
    else:
        print(text)


class Reporter:
    def __init__(self, config: pytest.Config, run_id: str) -> None:
        # Set when the session has ended, unless it had nothing to do with flows.
        self.outcome: RunOutcome | None = None
        # For a CI system. `klaus run` prints them itself.
        self.annotations: list[str] = []
        self.features = Features.of(config)
        self.was_interrupted = False
        self._config = config
        self._run_id = run_id
        self._started_at = datetime.now(UTC)
        self._lock = threading.RLock()
        self._live_run: LiveRun | None = None
        self._apps_asked: set[str] = set()
        self._warnings: dict[str, None] = {}
        self._errors: dict[str, str] = {}

    @classmethod
    def of(cls, config: pytest.Config, run_id: str) -> "Reporter":
        StepReports.install(config)
        return registered(config, "reporter", lambda: cls(config, run_id))

    @classmethod
    def if_any(cls, config: pytest.Config) -> "Reporter | None":
        return next((plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, cls)), None)

    @property
    def _live(self) -> "LiveRun":
        if self._live_run is None:
            from pytest_klaus.history.store import FOLDER
            from pytest_klaus.plugin.live_run import LiveRun

            root = None if self._config.option.klaus_no_history else self._config.invocation_params.dir / FOLDER
            self._live_run = LiveRun(self._run_id, root, self._started_at)
        return self._live_run

    @property
    def notes(self) -> dict[str, None]:
        return self._live.notes

    @property
    def is_a_run(self) -> bool:
        return self._live_run is not None and self._live_run.has_started

    @property
    def has_flows(self) -> bool:
        return self._live_run is not None and self._live_run.has_flows

    @property
    def flows_so_far(self) -> list["FlowOutcome"]:
        return self._live_run.outcomes if self._live_run else []

    @property
    def busy_workers(self) -> set[str | None]:
        with self._lock:
            return {worker for worker, _ in self._live_run.under_way} if self._live_run else set()

    def receive(self, event: "Event", worker: str | None = None) -> str | None:
        """Returns what a pytest_klaus_step hook raised, once. Only the sender knows the secrets to mask it with."""
        from pytest_klaus.plugin import events

        with self._lock:
            match event:
                case events.StepBegan():
                    self._live.step_began(event.step)
                case events.StepEnded():
                    self._live.step_ended(event)
                    for feature in self.features:
                        feature.step_ended(event.record, self._live)
                    return self._call_hook(event.record)
                case events.CredentialsFound():
                    for value in event.values:
                        self._live.credentials.guess(value)
                case events.StepShown():
                    self._live.printer.add(event.flow, event.text)
                case events.FlowBegan():
                    self._live.under_way[worker, event.unfinished.record.key] = event.unfinished
                case events.FlowEnded():
                    self._live.flow_ended(event.outcome, worker)
                case events.Collected():
                    self._live.start(event)
                case events.HookRaised():
                    self._fail(_HOOK, event.text)
                case events.Interrupted():
                    self._interrupted(event.cause)
                case events.AppUsed():
                    self._note_app(event.base_url, was_asked=event.was_asked)
                case events.FeatureNews():
                    feature = self.features.use(event.feature)
                    if event.value is not None:
                        feature.receive(event.value)
                case events.Remark():
                    (self._warnings if event.is_warning else self.notes)[event.text] = None
        return None

    def print_steps(self, write: Callable[[str], object]) -> None:
        """Prints the steps of the flows that have ended, for --klaus-show."""
        if self._live_run:
            with self._lock:
                if self.outcome:
                    self._live.printer.release()
                self._live.printer.flush(write)

    def pytest_sessionstart(self) -> None:
        if not is_only_looking(self._config):
            for feature in self.features:
                feature.begin()

    def pytest_runtest_logfinish(self) -> None:
        if self._config.option.klaus_show and not self._config.option.klaus_run_command:
            terminal = self._config.pluginmanager.get_plugin("terminalreporter")
            self.print_steps(terminal.write_line if terminal else _print)

    def summary_lines(self) -> list[str]:
        from pytest_klaus.render.problems import summary_lines

        assert self.outcome is not None
        errors = " --errors" if "error" in self._live.statuses_written else ""
        command = f"klaus history show {self._run_id}{errors}" if self._live.is_on_record else ""
        lines = summary_lines(self.outcome.run, command, [*self.outcome.banners.values(), *self.notes])
        return lines + [line for feature in self.features for line in feature.summary(self.outcome.run)]

    def _note_app(self, base_url: str, *, was_asked: bool) -> None:
        note = (
            f"klaus_app got no request at {base_url}; the flows used a server."
            f" To test the app, set the variable that their URLs start with to {base_url}"
        )
        if was_asked:
            self._apps_asked.add(base_url)
            self.notes.pop(note, None)
        elif base_url not in self._apps_asked:
            self.notes[note] = None

    def _call_hook(self, record: "StepRecord") -> str | None:
        hook = self._config.hook.pytest_klaus_step
        if not hook.get_hookimpls():
            return None
        from pytest_klaus.base.values import for_python

        try:
            hook(record=for_python(record))
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if _HOOK not in self._errors:
                self._fail(_HOOK, f"a pytest_klaus_step hook raised {type(error).__name__}")
                frames = "".join(traceback.format_tb(error.__traceback__)[-1:])
                return f"a pytest_klaus_step hook raised {error!r}\n{frames.rstrip()}"
        return None

    def _fail(self, cause: str, message: str) -> None:
        """Fails the run for a problem that pytest will not show, and prints it at the end."""
        self._errors[cause] = self._live.problems[cause] = message

    def _interrupted(self, cause: str) -> None:
        self.was_interrupted = self._live.end.stopped = True
        self._live.problems.setdefault(_INTERRUPTION, f"the run was interrupted by {cause}")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if cause := signals.cause_of(excinfo, self._config):
            self.was_interrupted = True
            if self.is_a_run:
                self._interrupted(cause)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        """A signal's handler can only be set on the main thread, and events come on another."""
        if self.has_flows:
            signals.Signals.of(self._config).take_sigterm()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and self._live_run:
            with self._lock:
                self._live.cut_off(node.gateway.id, f"the flow did not finish: the worker {node.gateway.id} crashed")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        """Ends the run after the last fixtures and workers have stopped, and before the summary."""
        try:
            return (yield)
        except KeyboardInterrupt as interruption:
            self.pytest_keyboard_interrupt(pytest.ExceptionInfo.from_exception(interruption))
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            return None
        except BaseException as error:
            if self.is_a_run:
                self._live.problems["finish"] = f"{type(error).__name__} was raised as pytest's session ended"
            raise
        finally:
            is_needed = self._refuse_idle_gates(session) or any(feature.ends_every_run for feature in self.features)
            if self.is_a_run or (is_needed and not is_only_looking(self._config)):
                with self._lock:
                    self._end(session)

    def _refuse_idle_gates(self, session: pytest.Session) -> bool:
        config, code = self._config, session.exitstatus
        is_idle = not (self.is_a_run or is_only_looking(config) or config.option.klaus_run_command)
        if is_idle and code in _TESTS_RAN and (gates := typed_gates(config)):
            why = "no flow was selected" + (
                " and no request was watched" if is_watching(config.option) else " and --klaus-watch is off"
            )
            self._fail("gates", f"{why}, so {' and '.join(gates)} checked nothing")
            return True
        return False

    def _end(self, session: pytest.Session) -> None:
        from pytest_klaus.model.runs import NOT_GREEN

        live, code = self._live, session.exitstatus
        for worker in self.busy_workers:
            live.cut_off(worker, "the flow did not finish")
        if code == pytest.ExitCode.INTERNAL_ERROR:
            live.problems["pytest"] = "pytest ended with an internal error, such as a hook that raised"
        for feature in self.features:
            feature.finish(live)
        live.note_unchecked_steps()
        self.outcome = live.conclude()
        if self.outcome.run.status not in NOT_GREEN and (why := self._other_failure(code)):
            live.problems["pytest"] = why
            self.outcome = live.conclude()
        if failures := [message for feature in self.features for message in feature.publish(self.outcome, live)]:
            for message in failures:
                self._fail(message, message)
            self.outcome = live.conclude()
            for feature in self.features:
                feature.publish(self.outcome, live)
        live.close()
        self.annotations = [line for feature in self.features for line in feature.close(self.outcome)]
        if signals.Signals.of(self._config).was_terminated:
            session.exitstatus = signals.EXIT_CODE
        elif self.outcome.run.status in NOT_GREEN and code == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _other_failure(self, code: int) -> str | None:
        """Why the run failed although no flow did. A failing Python test does not fail the run of flows beside it."""
        if self._config.option.klaus_run_command:
            is_failure = code != pytest.ExitCode.OK
        else:
            is_failure = not self.is_a_run and code in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.USAGE_ERROR)
        if not is_failure:
            return None
        if code == pytest.ExitCode.NO_TESTS_COLLECTED:
            return "no flow was selected"
        return f"pytest ended with the exit code {int(code)}{'' if self.is_a_run else ' before any flow ran'}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.outcome and self.is_a_run and not self._config.option.klaus_run_command:
            self.print_steps(terminalreporter.write_line)
            gap = "\n" if terminalreporter.stats.get("failed") else ""
            terminalreporter.write_line(gap + "\n".join(f"klaus: {line}" for line in self.summary_lines()))
        elif not (self.is_a_run or is_only_looking(self._config)):
            for line in (line for feature in self.features for line in feature.summary_without_a_run()):
                terminalreporter.write_line(f"klaus: {line}")

    def pytest_unconfigure(self) -> None:
        for annotation in () if self._config.option.klaus_run_command else self.annotations:
            _print(annotation)
        # Not Python warnings, which -W error would turn into failures.
        warnings = [*self._warnings, *filter(None, [self._live_run.write_error if self._live_run else ""])]
        for kind, texts in (("warning", warnings), ("error", self._errors.values())):
            for text in texts:
                from pytest_klaus.render.text import printable_lines

                print(f"klaus: {kind}: {printable_lines(text)}", file=sys.stderr)
