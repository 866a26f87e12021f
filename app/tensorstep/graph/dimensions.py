"""Dimensions whose names are arithmetic on others, such as `past_sequence_length + 1` or `2*n`."""

from __future__ import annotations

import ast
import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_LONGEST = 200
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_PARTS = (ast.BinOp, ast.Name, ast.Load, *_OPERATORS)


@lru_cache(maxsize=256)
def _formula(name: str) -> ast.expr | None:
    try:
        tree = ast.parse(name.strip(), mode="eval").body if len(name) <= _LONGEST else None
    except (SyntaxError, ValueError):
        return None
    is_plain = isinstance(tree, ast.BinOp) and all(
        isinstance(each, _PARTS) or (isinstance(each, ast.Constant) and type(each.value) is int)
        for each in ast.walk(tree)
    )
    return tree if is_plain else None


def terms_of(name: str) -> list[str]:
    """The symbols that it is worked out from. Empty if it is a symbol itself."""
    tree = _formula(name)
    return [*dict.fromkeys(each.id for each in ast.walk(tree) if isinstance(each, ast.Name))] if tree else []


def size_of(name: str, sizes: Mapping[str, int]) -> int | None:
    """None if a symbol is missing from `sizes`."""

    def value(part: Any) -> int:
        if isinstance(part, ast.BinOp):
            return int(_OPERATORS[type(part.op)](value(part.left), value(part.right)))
        return sizes[part.id] if isinstance(part, ast.Name) else int(part.value)

    try:
        return sizes[name] if name in sizes or (tree := _formula(name)) is None else max(value(tree), 0)
    except (KeyError, ZeroDivisionError):
        return None
