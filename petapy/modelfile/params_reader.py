"""Reads PetaVision's .params language. After a mistake it picks up at the next entry or group."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from petapy.errors import Findings, Location, ModelError, Problem, suggestion
from petapy.modelfile.document import INFINITY, Document, Entry, Group, Sweep, Value
from petapy.modelfile.form_text import may_be_form
from petapy.modelfile.params_tokens import Token, tokenize
from petapy.modelfile.text import BadValueError, checked_text, parse_number, quoted, value_text

MAX_ERRORS = 100
# Includes can make a small file describe a huge model.
MAX_INCLUDED_ENTRIES = 1_000_000


def parse_params(text: str, file: str, folder: Path, findings: Findings) -> Document:
    """Parse `text`. `file` is what messages call it."""
    document = Document([], Location(file), folder, strict=False)
    _Parser(text, document, findings).parse()
    return document


class _GrammarError(Exception):
    def __init__(self, token: Token, message: str) -> None:
        super().__init__(message)
        self.token = token


class _Parser:
    def __init__(self, text: str, document: Document, findings: Findings) -> None:
        self.document = document
        self.findings = findings
        self.tokens = tokenize(text, document.source.file, findings)
        # Three tokens tell the start of a group from an entry.
        self.ahead = deque(next(self.tokens) for _ in range(3))
        self.previous = self.ahead[0]
        self.groups: dict[str, Group] = {}
        self.subject = ""
        self.disabled = False
        self.included_entries = 0

    def parse(self) -> None:
        while not self.at("end"):
            self.subject = ""
            try:
                self.statement()
            except _GrammarError as error:
                self.report(error)
                while not (self.at("end") or self.at_block()):
                    self.take()

    def statement(self) -> None:
        word = self.expect("name", 'a group such as ANNLayer "V1" = { ... };')
        if self.at("="):
            self.directive(word)
        elif word.text in ("ParameterSweep", "BatchSweep"):
            self.sweep(word)
        else:
            self.group(word)

    def directive(self, word: Token) -> None:
        self.take()
        value = self.number()
        self.semicolon()
        if word.text == "disable":
            self.disabled = bool(value)
        elif word.text != "debugParsing":
            self.findings.warn(self.location(word), "", f"{word.text} is outside any group and is ignored")

    def group(self, keyword: Token) -> None:
        group = Group(keyword.text, self.string("the group's name in double quotes"), self.location(keyword))
        self.subject = group.name
        self.block(lambda: self.entry(group))
        if not self.disabled:
            self.document.groups.append(group)
            self.groups.setdefault(group.name, group)

    def entry(self, group: Group) -> None:
        if self.accept("#include"):
            location = self.location(self.previous)
            self.include(group, self.string("a group's name in double quotes"), location)
        else:
            replaces = self.accept("@")
            name = self.expect("name", "a parameter's name")
            self.expect("=", f"= after {name.text}")
            entry = Entry(self.value(), self.location(name))
            if not self.disabled:
                store = self.replace if replaces else self.define
                store(group, name.text, entry)

    def define(self, group: Group, name: str, entry: Entry) -> None:
        first = group.entries.setdefault(name, entry)
        if first is entry:
            return
        if first.value == entry.value:
            self.findings.warn(entry.location, group.name, f"{name} repeats line {first.location.line}")
        else:
            self.error(
                entry.location,
                f"duplicate parameter {name}: line {first.location.line} makes it {value_text(first.value)}; "
                f"remove one, or write @{name} to replace the value",
            )

    def replace(self, group: Group, name: str, entry: Entry) -> None:
        if name not in group.entries:
            hint = suggestion(name, group.entries) or "; remove the @"
            self.error(entry.location, f"@{name} replaces a parameter that the group does not have{hint}")
        elif _is_text(group.entries[name].value) != _is_text(entry.value):
            old = value_text(group.entries[name].value)
            self.error(entry.location, f"@{name} must be of the same type as the {old} that it replaces")
        else:
            group.entries[name] = entry

    def include(self, group: Group, name: str, location: Location) -> None:
        if self.disabled:
            return
        if name not in self.groups:
            hint = suggestion(name, self.groups)
            self.error(location, f'#include "{name}" needs a group of that name further up{hint}')
            return
        original = self.groups[name]
        if group.entries:
            self.error(location, "#include must be the first entry of its group")
        if original.keyword != group.keyword:
            message = f'this {group.keyword} includes the {original.keyword} "{name}"'
            self.findings.warn(location, group.name, message)
        self.included_entries += len(original.entries)
        if self.included_entries > MAX_INCLUDED_ENTRIES:
            raise self.give_up(location, f"includes copy more than {MAX_INCLUDED_ENTRIES} parameters")
        group.entries = original.entries | group.entries

    def sweep(self, keyword: Token) -> None:
        self.subject = self.string("the group's name in double quotes")
        self.expect(":", ": and the swept parameter")
        parameter = self.expect("name", "the swept parameter").text
        entries: list[Entry] = []
        self.block(lambda: entries.append(self.swept_value()))
        if self.disabled:
            return
        location = self.location(keyword)
        if keyword.text == "BatchSweep":
            self.error(location, "BatchSweep is retired from PetaVision; ParameterSweep runs values in turn")
        elif len({_is_text(entry.value) for entry in entries}) > 1:
            self.error(location, f"the sweep of {parameter} mixes numbers and strings")
        else:
            self.document.sweeps.append(Sweep(self.subject, parameter, tuple(entries), location))

    def swept_value(self) -> Entry:
        location = self.location(self.ahead[0])
        return Entry(self.value(), location)

    def block(self, read_item: Callable[[], None]) -> None:
        for symbol in "={":
            if not self.accept(symbol):
                self.report(self.unexpected(symbol))
        while not self.accept("}"):
            if self.at("end") or self.at_block():
                self.report(self.unexpected("}; to close the group"))
                return
            try:
                read_item()
                self.semicolon()
            except _GrammarError as error:
                self.report(error)
                self.skip_entry()
        self.semicolon()

    def semicolon(self) -> None:
        if self.accept(";"):
            return
        if self.ahead[0].line == self.previous.line and self.ahead[0].kind not in ("}", "name", "end"):
            self.report(self.unexpected(";"))
            self.skip_entry()
        else:
            self.report(_GrammarError(self.previous, f"; is missing after {quoted(self.previous.text)}"))

    def skip_entry(self) -> None:
        while not (self.at("end") or self.at("}") or self.at_block() or self.accept(";")):
            self.take()

    def value(self) -> Value:
        if self.at("string"):
            return self.string("a value")
        if self.ahead[0].text == "NULL":
            self.take()
            return None
        if not self.accept("["):
            return self.number("a number, true, false, NULL, [numbers] or text in double quotes")
        numbers = [self.number()]
        while self.accept(","):
            numbers.append(self.number())
        self.expect("]", ", or ]")
        return tuple(map(float, numbers))

    def number(self, wanted: str = "a number") -> float:
        token = self.ahead[0]
        if token.text in ("true", "false"):
            return self.take().text == "true"
        if self.accept("infinity"):
            return -INFINITY if token.text.startswith("-") else INFINITY
        try:
            return parse_number(self.expect("number", wanted).text)
        except BadValueError as error:
            raise _GrammarError(token, str(error)) from None

    def string(self, wanted: str) -> str:
        token = self.expect("string", wanted)
        try:
            return checked_text(token.text[1:-1])
        except BadValueError as error:
            raise _GrammarError(token, str(error)) from None

    def at(self, kind: str) -> bool:
        return self.ahead[0].kind == kind

    def at_block(self) -> bool:
        keyword, name, symbol = self.ahead
        return keyword.kind == "name" and name.kind == "string" and symbol.kind in ("=", ":", "{")

    def take(self) -> Token:
        self.previous = self.ahead.popleft()
        self.ahead.append(next(self.tokens))
        return self.previous

    def accept(self, kind: str) -> bool:
        found = self.at(kind)
        if found:
            self.take()
        return found

    def expect(self, kind: str, wanted: str) -> Token:
        if not self.at(kind):
            raise self.unexpected(wanted)
        return self.take()

    def unexpected(self, wanted: str) -> _GrammarError:
        token = self.ahead[0]
        if token.kind == "open_string":
            return _GrammarError(token, f"{quoted(token.text)} lacks its closing quote")
        found = "the end of the file" if token.kind == "end" else quoted(token.text)
        return _GrammarError(token, f"expected {wanted} but found {found}")

    def location(self, token: Token) -> Location:
        return Location(self.document.source.file, token.line)

    def report(self, error: _GrammarError) -> None:
        self.error(self.location(error.token), f"{error} (column {error.token.column})")

    def error(self, location: Location, message: str) -> None:
        self.findings.error(location, self.subject, message)
        if len(self.findings.errors) >= MAX_ERRORS:
            raise self.give_up(location, f"stopped reading after {MAX_ERRORS} mistakes")

    def give_up(self, location: Location, message: str) -> ModelError:
        return ModelError(*self.findings.errors, Problem(location, "", message))


def _is_text(value: Value) -> bool:
    return value is None or (isinstance(value, str) and not may_be_form(value))
