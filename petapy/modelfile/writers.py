"""Writes groups as a .params file or as a Lua script. Numbers are written in full."""

import re
from collections.abc import Iterable, Sequence

from petapy.modelfile.document import Group, Sweep, Value
from petapy.modelfile.text import value_text

_LUA_WORDS = {"and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if"}
_LUA_WORDS |= {"in", "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while"}
_LUA_OPENING = (
    'package.path = package.path .. ";" .. (os.getenv("PV_SOURCEDIR") or ".") .. "/parameterWrapper/?.lua"',
    'local pv = require "PVModule"',
    "NULL = function() end",
)


def params_text(groups: Iterable[Group], comment: str = "", sweeps: Iterable[Sweep] = ()) -> str:
    lines = [f"// {line}".rstrip() for line in comment.splitlines()]
    lines += ["debugParsing = false;"]
    for group in groups:
        lines += ["", f'{group.keyword} "{group.name}" = {{']
        lines += [f"    {name:<35} = {_params_value(value)};" for name, value in _values(group)]
        lines += ["};"]
    for sweep in sweeps:
        lines += ["", f'ParameterSweep "{sweep.group}":{sweep.parameter} = {{']
        lines += [f"    {_params_value(entry.value)};" for entry in sweep.entries]
        lines += ["};"]
    return "\n".join(lines) + "\n"


def lua_text(groups: Sequence[Group]) -> str:
    """A script that petapy runs directly, and that prints the model when Lua runs it.

    PetaVision's users cut the table out at its first and last lines and split it at the blank ones.
    """
    lines = [*_LUA_OPENING, "", "local pvParameters = {"]
    for group in groups:
        lines += [f"{_lua_key(group.name)} = {{", f'groupType = "{group.keyword}";']
        lines += [f"    {_lua_key(name):<35} = {_lua_value(value)};" for name, value in _values(group)]
        lines += ["};", ""]
    order = ", ".join(_lua_value(group.name) for group in groups)
    lines += ["} --End of pvParameters", "", f"setmetatable(pvParameters, {{ order = {{ {order} }} }})"]
    lines += ["paramsFileString = pv.createParamsFileString(pvParameters)", "io.write(paramsFileString)"]
    return "\n".join(lines) + "\n"


def _values(group: Group) -> list[tuple[str, Value]]:
    # The language has no empty array. Leaving the parameter out means the same.
    return [(name, entry.value) for name, entry in group.entries.items() if entry.value != ()]


def _params_value(value: Value) -> str:
    # The language has no way to put a double quote into a string.
    return value_text(value.replace('"', "'") if isinstance(value, str) else value)


def _lua_value(value: Value) -> str:
    text = _params_value(value)
    return "{" + text[1:-1] + "}" if isinstance(value, tuple) else text.replace("\\", "\\\\")


def _lua_key(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name not in _LUA_WORDS
    return name if is_plain else f"[{_lua_value(name)}]"
