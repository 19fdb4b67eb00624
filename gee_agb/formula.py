"""Formulas typed by users or kept in tables. They are parsed and walked, never run as code.

The same formula works on NumPy arrays and on `features.primitives.Layer`s, since both take
Python's arithmetic operators.
"""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gee_agb.errors import SettingError, listing, suggest
from gee_agb.text import counted

MAX_LENGTH = 2000
MAX_DEPTH = 60

# name: (function on arrays, number of arguments)
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "sqrt": (np.sqrt, 1),
    "exp": (np.exp, 1),
    "log": (np.log, 1),
    "ln": (np.log, 1),
    "log10": (np.log10, 1),
    "abs": (np.abs, 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "atan": (np.arctan, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
}

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda value: value,
}

# What people paste from a paper. `^` must become `**` before parsing to bind as a power does.
_SPELLINGS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-"})
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")


class Formula:
    """Arithmetic over named values: numbers, `+ - * / ^`, brackets and a few functions."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > MAX_LENGTH:
            raise SettingError(
                f"A formula may have at most {MAX_LENGTH} characters, but one has {len(text)}."
            )
        # NFKC lowers superscripts to plain digits, so they are made powers first.
        plain = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub(r"^(\g<0>)", text))
        plain = plain.translate(_SPELLINGS)
        if "#" in plain:  # Python would drop the rest as a comment
            raise self._error("'#' is not arithmetic")
        try:
            self._tree = ast.parse(" ".join(plain.split()), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error(
                "it is not arithmetic. Check its brackets, and write * for each multiplication"
            ) from None
        self.names: tuple[str, ...] = tuple(dict.fromkeys(self._names(self._tree, 0)))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The formula's value. `values` holds an array, number or layer for each of `names`."""
        with np.errstate(all="ignore"):
            return _evaluate(self._tree, values)

    def _names(self, node: ast.expr, depth: int) -> list[str]:
        """The names below a node, having checked that nothing but arithmetic is there."""
        if depth > MAX_DEPTH:
            raise self._error(f"it is nested more than {MAX_DEPTH} levels deep")
        match node:
            case ast.Name(id=name):
                return [name]
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if not math.isfinite(float(str(number))):
                    raise self._error("a number in it is too large")
                return []
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                parts = [left, right]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                parts = [operand]
            case ast.Call(func=ast.Name(id=name), args=parts, keywords=[]):
                if name.lower() not in FUNCTIONS:
                    known = f"The functions are {listing(FUNCTIONS)}"
                    raise self._error(
                        f"'{name}' is not a function.{suggest(name, FUNCTIONS)} {known}"
                    )
                if len(parts) != (count := FUNCTIONS[name.lower()][1]):
                    raise self._error(f"{name} takes {counted(count, 'value')}")
            case _:
                raise self._error(f"'{ast.unparse(node)}' is not arithmetic")
        return [name for part in parts for name in self._names(part, depth + 1)]

    def _error(self, cause: str) -> SettingError:
        return SettingError(f"Cannot read the formula '{self.text}': {cause}.")


def _evaluate(node: Any, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name():
            return values[node.id]
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)  # Python's integers would grow without limit in 9^9^9
        case ast.BinOp():
            left, right = _evaluate(node.left, values), _evaluate(node.right, values)
            return _OPERATORS[type(node.op)](left, right)
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)](_evaluate(node.operand, values))
    function, _ = FUNCTIONS[node.func.id.lower()]
    return function(*(_evaluate(argument, values) for argument in node.args))
