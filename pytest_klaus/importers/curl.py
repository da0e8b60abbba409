"""Reads shell text with curl commands into one flow."""

import re
from pathlib import Path

from pytest_klaus.base.errors import DefinitionError, Place
from pytest_klaus.importers.credentials import is_credential
from pytest_klaus.importers.curl_command import steps_of
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep
from pytest_klaus.importers.names import camel_case
from pytest_klaus.importers.placeholders import PLACEHOLDER, placeholder, sole_expression
from pytest_klaus.importers.shell import Command, Pipeline, Shell, ShellError

MAX_CHARACTERS = 5 * 2**20
CURL_COMMAND = re.compile(r"(?m)(?:^|[|;&(])[ \t]*(?:[$%>] +)?(?:sudo +)?(?:/[\w/]+/)?curl(?:\.exe)?(?=[^\S\n]|\\\n)")

_PROGRAM = re.compile(r"(?:.*/)?curl(?:\.exe)?")
_FOR_CMD = re.compile(r'(?m)^[ \t]*curl(?:\.exe)? (?:.* )?(?:\^"|\^[ \t]*$)')
_FOR_POWERSHELL = re.compile(r"(?m)^[ \t]*curl(?:\.exe)? .* `[ \t]*$")
_FENCE = re.compile(r"(?m)^```\w*$")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_JQ_PATH = re.compile(r"(?:\.[A-Za-z_]\w*|\.?\[\d+\])+")
_BEFORE_A_COMMAND = ("$", "%", ">", "sudo", "time", "export")
_HARMLESS = ("echo", "printf", "set", "cat", "jq")
_GENERATORS = {("uuidgen",): "newUuid", ("date", "+%s"): "newTimestamp // 1000"}
_MAX_VALUE = 2**20


def read_curl(text: str, source: Path, name: str) -> Draft:
    text = _FENCE.sub("", text)
    for pattern, shell in ((_FOR_CMD, "Windows cmd, with ^ escapes"), (_FOR_POWERSHELL, "PowerShell, with ` escapes")):
        if found := pattern.search(text):
            place = Place(source, text.count("\n", 0, found.start()) + 1)
            raise DefinitionError.at(place, f"this command is written for {shell}", 'use "Copy as cURL (bash)"')
    if len(text) > MAX_CHARACTERS:
        raise DefinitionError.at(Place(source), "the commands are longer than the limit of 5 MiB")
    script = _CurlScript(text)
    try:
        if re.search(r"\\\s*\Z", text):
            raise ShellError(text.rstrip().count("\n") + 1, "it ends with a backslash", "the text may be cut short")
        script.read()
    except ShellError as error:
        raise DefinitionError.at(Place(source, error.line), error.message, error.remedy) from None
    script.flow.name = name if len(script.flow.request_steps) > 1 else ""
    if not any(step.assertions for step in script.flow.steps):
        script.draft.remarks.append("curl checks nothing, so these steps pass on any response: add assertions.")
    return script.draft


class _CurlScript:
    def __init__(self, text: str) -> None:
        self.flow = DraftFlow()
        self.draft = Draft([self.flow])
        self._shell = Shell(text, self._variable, self._output)
        self._assigned: dict[str, str] = {}
        # The OS variables that the commands have used so far.
        self._asked: list[str] = []
        # The step and capture of each `$(curl ...)`. An assignment renames the capture after its shell variable.
        self._pending: dict[str, tuple[DraftStep, str | dict[str, str]]] = {}

    def read(self) -> None:
        for pipeline in self._shell.pipelines():
            self._run(pipeline)
            for name in self._asked:
                self.draft.credentials.os_variables.setdefault(name, f"line {pipeline[0].line}, ${name}")

    def _variable(self, name: str) -> str:
        if name in self._assigned:
            return self._assigned[name]
        self._asked.append(name := f"ARGUMENT_{name}" if name.isdigit() else name)
        return placeholder(f"env.{name}")

    def _output(self, pipelines: list[Pipeline]) -> str:
        if not pipelines:
            return ""
        first, *rest = pipelines[0]
        if len(pipelines) == 1 and not rest:
            if tuple(first.words) in _GENERATORS:
                return placeholder(_GENERATORS[tuple(first.words)])
            if first.words == ["cat"] and first.input_text is not None:
                return first.input_text.rstrip("\n")
        steps = self._run(pipelines[0]) if first.words and _PROGRAM.fullmatch(first.words[0]) else []
        if len(pipelines) == 1 and steps and steps[-1].request and (source := _captured_by(rest)):
            name = self.draft.new_name(camel_case(str(source) if rest else "output"))
            self._pending[name] = steps[-1], source
            steps[-1].captures[name] = source
            return placeholder(name)
        name = self.draft.new_name("output")
        self.flow.steps.append(lost := DraftStep(f"line {first.line}"))
        lost.lose(f"$({' '.join(first.words[:1])} ...) is not run; define the variable {name} as what it prints")
        return placeholder(name)

    def _run(self, pipeline: Pipeline) -> list[DraftStep]:
        steps: list[DraftStep] = []
        for before, command in zip([None, *pipeline], pipeline, strict=False):
            words = command.words
            while words and (words[0] in _BEFORE_A_COMMAND or self._assign(words[0], command)):
                words = words[1:]
            if words and _PROGRAM.fullmatch(words[0]):
                _pipe(before, command)
                steps += steps_of(words[1:], command, self.flow, self.draft)
            elif words and before is None and words[0] not in _HARMLESS:
                steps.append(step := DraftStep(f"line {command.line}"))
                if words[0].startswith("-"):
                    step.lose("these options belong to no command; the line before may lack its backslash")
                else:
                    step.lose(f"{words[0] if re.fullmatch('[a-z]{1,12}', words[0]) else 'this'} is not a curl command")
        self.flow.steps += steps
        return steps

    def _assign(self, word: str, command: Command) -> bool:
        if not (assignment := _ASSIGNMENT.fullmatch(word)):
            return False
        name, value = assignment.groups()
        if len(value) > _MAX_VALUE:
            raise ShellError(command.line, f"{name} is longer than the limit of 1 MiB")
        if (code := sole_expression(value)) in self._pending:
            step, source = self._pending.pop(code)
            self.draft.names.discard(code)
            del step.captures[code]
            step.captures[code := self.draft.new_name(camel_case(name))] = source
            value = placeholder(code)
        elif code in _GENERATORS.values():
            self.flow.variables[code := self.draft.new_name(camel_case(name))] = value
            value = placeholder(code)
        elif value and not PLACEHOLDER.search(value) and is_credential(name, value):
            value = self.draft.credentials.add(name, value, f"line {command.line}, {name}")
        self._assigned[name] = value
        return True


def _captured_by(filters: Pipeline) -> str | dict[str, str] | None:
    """The capture for what `curl` or `curl | jq -r .path` prints. None for any other filter."""
    if not filters:
        return {"regex": r"(?s)\A(.*?)\n*\Z"}
    words = [word for word in filters[0].words if word not in ("-r", "--raw-output", "-e", "-er", "-re", "-c")]
    if len(filters) == 1 and len(words) == 2 and words[0] == "jq" and _JQ_PATH.fullmatch(words[1]):
        return "$" + words[1].replace(".[", "[")
    return None


def _pipe(before: Command | None, command: Command) -> None:
    """Gives `command` the input that a preceding `echo` or `cat` pipes to it."""
    match before.words if before else []:
        case ["echo", "-n", *words]:
            command.input_text = " ".join(words)
        case ["echo", *words] if not words or not words[0].startswith("-"):
            command.input_text = " ".join(words) + "\n"
        case ["cat", file]:
            command.input_file = file
        case ["cat"] if before:
            command.input_text = before.input_text
