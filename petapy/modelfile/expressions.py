"""The arithmetic of ``${...}``. Python's parser gives the tree; only the nodes named here are computed."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable

from petapy.modelfile.document import Value
from petapy.modelfile.text import BadValueError, number_text, quoted, whole_if_exact

MAX_EXPRESSION_LENGTH = 300
MAX_TEXT_LENGTH = 4096

Lookup = Callable[[str], Value]

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^{}]*)\}|\$\{")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
}
_ALLOWED = "numbers, vars, + - * / // % ** and " + ", ".join(_FUNCTIONS)


def substitute(text: str, lookup: Lookup) -> Value:
    """Compute each ``${...}``. Text that is one expression and nothing else takes on its type."""
    whole = _PLACEHOLDER.fullmatch(text)
    if whole and whole[1] is not None:
        return _evaluate(whole[1], lookup)
    _check_length(text)
    return _check_length(_PLACEHOLDER.sub(lambda match: _replacement(match, lookup), text))


def _check_length(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise BadValueError(f"text with ${{...}} is longer than the limit of {MAX_TEXT_LENGTH} characters")
    return text


def _replacement(match: re.Match[str], lookup: Lookup) -> str:
    if match[0] == "$${":
        return "${"
    if match[1] is None:
        raise BadValueError("${ lacks its closing }; write $${ for the characters themselves")
    value = _evaluate(match[1], lookup)
    if value is None or isinstance(value, tuple):
        raise BadValueError(f"{match[0]} is not a number or text, so it cannot stand inside text")
    return value if isinstance(value, str) else number_text(value)


def _evaluate(expression: str, lookup: Lookup) -> Value:
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise BadValueError(f"${{...}} is longer than the limit of {MAX_EXPRESSION_LENGTH} characters")
    shown = quoted("${" + expression + "}")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The prefix lets a var be called lambda.
            tree = ast.parse(_NAME.sub(r"_\g<0>", " ".join(expression.split())), mode="eval").body
        if isinstance(tree, ast.Name):
            return lookup(tree.id[1:])
        return whole_if_exact(_number(tree, lookup))
    except BadValueError:
        raise
    except SyntaxError:
        raise BadValueError(f"{shown} is not arithmetic; it may use {_ALLOWED}") from None
    except (ArithmeticError, TypeError, ValueError, RecursionError) as error:
        raise BadValueError(f"{shown} cannot be computed: {error}") from None


def _number(node: ast.expr, lookup: Lookup) -> float:
    # Floats keep every operation's cost fixed, which Python's integers would not.
    result: object
    match node:
        case ast.Constant(value=int() | float()):
            result = node.value
        case ast.Name(id=name):
            result = lookup(name[1:])
            if not isinstance(result, int | float):
                raise BadValueError(f"the var {name[1:]} is not a number, so it cannot be used in arithmetic")
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_number(operand, lookup))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_number(left, lookup), _number(right, lookup))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name[1:] in _FUNCTIONS:
            result = _FUNCTIONS[name[1:]](*(whole_if_exact(_number(each, lookup)) for each in arguments))
        case _:
            raise SyntaxError
    if not isinstance(result, int | float) or not math.isfinite(result):
        raise OverflowError("the result is too large")
    return float(result)
