"""klaus req: a flow of one step, run without pytest."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pytest_klaus.base.errors import DefinitionError, UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import ABSENT, as_text, parse_json
from pytest_klaus.console.output import Exit, json_or_text, print_json, print_text, say
from pytest_klaus.model.identity import SINGLE
from pytest_klaus.model.records import StepRecord, header_value

if TYPE_CHECKING:
    from pytest_klaus.flow.cases import Case

_FILE = "klaus req"


@click.command()
@click.argument("method")
@click.argument("url")
@click.option("-H", "--header", "headers", multiple=True, metavar="NAME:VALUE", help="A header. Repeatable.")
@click.option("--query", multiple=True, metavar="K=V", help="A field of the query. Repeatable.")
@click.option("--body", metavar="JSON|@FILE", help="JSON or, with a Content-Type header, any text.")
@click.option("-e", "--env", metavar="NAME", help="Use environments/NAME.yaml.")
@click.option("--env-file", type=click.Path(path_type=Path), help="Use this file as the environment.")
@click.option("--var", "variables", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@click.option("--timeout", type=click.IntRange(1, 2**31 - 1), metavar="MS", help="The deadline. Default: 30000.")
@click.option("--no-history", is_flag=True, help="Write nothing under .klaus/.")
@click.option("--allow-protected", is_flag=True, help="Send it to a protected environment.")
@json_or_text
def req(method: str, url: str, as_json: bool, **options: Any) -> int:
    """Send one request. Templates, guards and masking apply, and history has it."""
    from pytest_klaus.render.exchange import step_in_full

    request: dict[str, Any] = {"method": method, "url": from_os(url)}
    request |= {
        "headers": _pairs(options["headers"], ":", "--header"),
        "query": _pairs(options["query"], "=", "--query"),
    }
    request |= {"timeoutMs": options["timeout"]} if options["timeout"] else {}
    if options["body"] is not None:
        request["body"] = _body(options["body"], request["headers"])
    case = _case(request, options["env"] and from_os(options["env"]), options["env_file"])
    variables = {
        name: as_text(value) for name, value in _pairs(options["variables"], "=", "--var", repeats=False).items()
    }
    record, problem = _run(case, variables, options["allow_protected"], keeps_history=not options["no_history"])
    if record and as_json:
        print_json(record)
    elif record:
        print_text([step_in_full(record).partition("\n")[2]])
    if problem:
        say(problem)
    return Exit.RUNTIME_ERROR if problem else Exit.OK


def _pairs(texts: tuple[str, ...], sign: str, option: str, *, repeats: bool = True) -> dict[str, Any]:
    from pytest_klaus.base.urls import by_name

    parts = [from_os(text).partition(sign) for text in texts]
    if not all(found and name.strip() for name, found, _ in parts):
        # The text is not quoted: it may be a secret whose name was forgotten.
        raise UsageError(f"{option}: write it as NAME{sign}VALUE")
    pairs = [(name.strip(), value.strip() if sign == ":" else value) for name, _, value in parts]
    return by_name(pairs) if repeats else dict(pairs)


def _body(given: str, headers: dict[str, Any]) -> Any:
    from pytest_klaus.flow.source import read_text

    text = read_text(Path(given[1:])) if given.startswith("@") else from_os(given)
    value, content_type = parse_json(text), header_value(headers, "content-type")
    if isinstance(value, dict | list) and "json" in as_text(content_type or "json"):
        return value
    is_template = text.lstrip().startswith(("{", "[")) and "{{" in text
    if content_type is None and value is ABSENT and not is_template:
        raise UsageError('--body is not JSON; to send other text, add its type, as in -H "Content-Type: text/plain"')
    headers |= {} if content_type else {"Content-Type": "application/json"}
    return text


def _case(request: dict[str, Any], env: str | None, env_file: Path | None) -> "Case":
    from pytest_klaus.flow.cases import Choices
    from pytest_klaus.flow.outside_pytest import catalog_for
    from pytest_klaus.importers.yaml_text import yaml_block

    if env and env_file:
        raise UsageError("--env and --env-file cannot be used together")
    # YAML reads some JSON differently, as a text with U+0085.
    text = yaml_block({"name": SINGLE, "steps": [{"name": "request", "request": request}]})
    try:
        return catalog_for(choices=Choices(env, env_file)).of_text(text, Path(_FILE))
    except DefinitionError as error:
        if own := [problem for problem in error.problems if problem.place.file.name == _FILE]:
            raise UsageError("; ".join(filter(None, own[0][1:]))) from None
        raise


def _run(
    case: "Case", variables: dict[str, str], allow_protected: bool, *, keeps_history: bool
) -> tuple[StepRecord | None, str | None]:
    """Its masked line, and why no response came."""
    from pytest_klaus.engine.engine import Engine, EngineOptions
    from pytest_klaus.engine.interrupts import Stops
    from pytest_klaus.history.store import nearest_store
    from pytest_klaus.model.run_ids import run_id_for
    from pytest_klaus.plugin import events
    from pytest_klaus.plugin.collect.flow_test import FlowTest
    from pytest_klaus.plugin.live_run import LiveRun
    from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder

    run_id, store, records = run_id_for(None), nearest_store(Path.cwd()), list[StepRecord]()
    run = LiveRun(run_id, store if keeps_history and case.config.run.history else None, datetime.now(UTC))
    options = EngineOptions(allow_protected)
    engine = Engine(run_id, store.parent, variables, lambda _, record: records.append(record), options)
    engine.admit(case)
    engine.learn_secrets()
    run.start(events.Collected([], [], engine.git, True, "", "."))
    try:
        result = engine.execute(case, [], Stops())
        for record in records:
            run.step_ended(events.StepEnded(record, True))
        builder = OutcomeBuilder(run_id, store.parent, engine.secrets, keeps_records=False)
        run.flow_ended(builder.outcome(result.own, FlowTest(case, [], key=SINGLE)), None)
        run.conclude()
    finally:
        run.close()
        engine.close()
    if result.interruption:
        raise result.interruption
    for text in filter(None, [*result.own.warnings, run.write_error]):
        say(text)
    if run.is_on_record:
        say(f"the run is {run_id[:8]}")
    shown = engine.masker_for(case).stored(records[0]) if records else None
    return shown, result.own.problem or (shown and shown.error and as_text(shown.error)) or None
