"""Splits shell text into commands and words, as bash does. Nothing is run.

`shlex` knows neither `$'...'`, which browsers write, nor continued lines, variables and here-documents.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_CONTINUATION = r"\\[ \t]*\n"
_BLANK = re.compile(rf"(?:[^\S\n]|{_CONTINUATION}|(?<![^\s;])#.*)+")
_END = re.compile(r"\n|;+|&&|\|\||\|&?|&(?!>)|[()]")
_REDIRECTION = re.compile(r"(?!<[\w -]+>)(?:<<<|<<-?|\d?<|(?:\d|&)?>[>&]?)")
_EXPANSION = r"\$(?P<name>[A-Za-z_]\w*|\d)|\$\{(?P<braced>\w+)[^}]*\}|(?P<substitution>\$\()|`(?P<backquoted>[^`]*)`"
# Unlike bash, this keeps the & of an unquoted URL, and a blank such as <name> in documentation, in the word.
_PIECE = re.compile(
    rf"(?P<skipped>{_CONTINUATION})|'(?P<single>[^']*)'|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'|(?P<double>\$?\")"
    rf"|\\(?P<escaped>.)|{_EXPANSION}|(?P<plain>[^\s'\"\\$`;&|<>()]+|\$(?!')|&(?=[\w%])|<[\w -]+>)",
    re.DOTALL,
)
_QUOTED_PIECE = re.compile(rf'(?P<skipped>\\\n)|\\(?P<escaped>[$`"\\])|{_EXPANSION}|(?P<plain>[^"\\$`]+|[\\$])')
_DOCUMENT_PIECE = re.compile(rf"(?P<skipped>\\\n)|\\(?P<escaped>[$`\\])|{_EXPANSION}|(?P<plain>[^\\$`]+|[\\$`])")
_ANSI_ESCAPE = re.compile(
    rb"\\(?:u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|x([0-9a-fA-F]{1,2})|([0-7]{1,3})|c(.)|(.))", re.S
)
_MAX_NESTING = 20


class ShellError(Exception):
    def __init__(self, line: int, message: str, remedy: str = "") -> None:
        self.line, self.message, self.remedy = line, message, remedy


@dataclass
class Command:
    line: int
    words: list[str] = field(default_factory=list)
    # Its standard input, from a here-document, a here-string or a pipe.
    input_text: str | None = None
    input_file: str | None = None


Pipeline = list[Command]


class Shell:
    """`variable` gives the text for `$NAME`, and `output` that for `$(...)`. Each is called as its word is read."""

    def __init__(self, text: str, variable: Callable[[str], str], output: Callable[[list[Pipeline]], str]) -> None:
        self._text = text
        self._at = 0
        self._variable = variable
        self._output = output
        self._depth = 0
        # A position and its line number, so that lines are not counted from the start each time.
        self._counted = (0, 1)

    def _line(self) -> int:
        position, line = self._counted
        self._counted = self._at, line + self._text.count("\n", position, self._at)
        return self._counted[1]

    def _inner(self, text: str) -> "Shell":
        inner = Shell(text, self._variable, self._output)
        inner._counted = 0, self._line()
        return inner

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def pipelines(self) -> Iterator[Pipeline]:
        pipeline: Pipeline = []
        documents: list[tuple[Command, str, bool]] = []
        command = None
        while True:
            self._take(_BLANK)
            end = self._take(_END)
            if end or self._at >= len(self._text):
                mark = end[0] if end else ""
                is_piped = mark in ("|", "|&") or (mark == "\n" and command is None and bool(pipeline))
                command = None
                while documents and mark in ("\n", ""):
                    self._read_document(*documents.pop(0))
                if pipeline and not is_piped and not documents:
                    yield pipeline
                    pipeline = []
                if self._depth and not mark:
                    raise ShellError(self._line(), "a $( is never closed", "the text may be cut short")
                if not mark or (self._depth and mark == ")"):
                    return
                continue
            if command is None:
                pipeline.append(command := Command(self._line()))
            if not (redirection := self._take(_REDIRECTION)):
                command.words.append(self._word())
                continue
            self._take(_BLANK)
            start, target = self._at, self._word()
            if redirection[0] in ("<<", "<<-"):
                documents.append((command, target, self._text[start : self._at] == target))
            elif redirection[0] == "<<<":
                command.input_text = f"{target}\n"
            elif redirection[0] == "<":
                command.input_file = target

    def _word(self) -> str:
        line, start = self._line(), self._at
        if re.match("[\u2018\u2019\u201c\u201d\u2013\u2014]", self._text[start : start + 1]):
            remedy = "a word processor may have changed it; type ' or \" or -- in its place"
            raise ShellError(line, f"a shell does not take {self._text[start]} for a quote or a hyphen", remedy)
        word = self._pieces(_PIECE)
        if (rest := self._text[self._at : self._at + 2]).startswith(("'", "$'", "`", "\\")):
            what = "it ends with a backslash" if rest == "\\" else "a quote is never closed"
            raise ShellError(self._line(), what, "the text may be cut short")
        # Escaped bytes such as \xc3\xa9 may form one UTF-8 character.
        return word.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")

    def _pieces(self, pattern: re.Pattern[str]) -> str:
        pieces = []
        while piece := self._take(pattern):
            kind = piece.lastgroup or ""
            if kind == "double":
                line = self._line()
                pieces.append(self._pieces(_QUOTED_PIECE))
                if not self._text.startswith('"', self._at):
                    raise ShellError(line, "a quote is never closed", "the text may be cut short")
                self._at += 1
            elif kind in ("name", "braced"):
                pieces.append(self._variable(piece[kind]))
            elif kind == "substitution":
                pieces.append(self._substitution())
            elif kind == "backquoted":
                pieces.append(self._output(list(self._inner(piece[kind]).pipelines())))
            elif kind == "ansi":
                pieces.append(_ANSI_ESCAPE.sub(_unescaped, piece[kind].encode()).decode("utf-8", "surrogateescape"))
            elif kind != "skipped":
                pieces.append(piece[kind])
        return "".join(pieces)

    def _substitution(self) -> str:
        if self._depth >= _MAX_NESTING:
            raise ShellError(self._line(), f"$(...) is nested deeper than the limit of {_MAX_NESTING} levels")
        self._depth += 1
        inner = list(self.pipelines())
        self._depth -= 1
        return self._output(inner)

    def _read_document(self, command: Command, last_line: str, expands: bool) -> None:
        end = re.compile(rf"(?m)^[ \t]*{re.escape(last_line)}[ \t]*$").search(self._text, self._at)
        if end is None:
            raise ShellError(command.line, "a here-document is never closed", "the text may be cut short")
        text, self._at = self._text[self._at : end.start()], end.end()
        command.input_text = self._inner(text)._pieces(_DOCUMENT_PIECE) if expands else text


def _unescaped(escape: re.Match[bytes]) -> bytes:
    short, long, hexadecimal, octal, control, letter = escape.groups()
    if short or long:
        return chr(min(int(short or long, 16), 0x10FFFF)).encode("utf-8", "surrogatepass")
    if hexadecimal or octal:
        return bytes([int(hexadecimal, 16) if hexadecimal else int(octal, 8) & 0xFF])
    if control:
        return bytes([control[0] & 0x1F])
    if letter in b"abfnrtv\\'\"":
        return codecs.decode(escape[0], "unicode_escape").encode()
    return {b"e": b"\x1b", b"E": b"\x1b", b"?": b"?"}.get(letter, escape[0])
