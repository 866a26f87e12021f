"""Sets of watchpoints as TOML files. See docs/watchpoints.md."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import tomli_w
import tomllib

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Phase, Role
from tensorstep.system.files import decode_text, error_text, replacing
from tensorstep.system.wrong_file_types import refuse_pointer
from tensorstep.watch.conditions import condition_named
from tensorstep.watch.rules import Rule
from tensorstep.watch.watchpoint import Watchpoint, default_rules

FORMAT_VERSION = 1
MAX_BYTES = 2 << 20
MAX_WATCHPOINTS = 1000


class _Field(NamedTuple):
    """The type that msgspec holds a key's value to, and how a message words it."""

    type: Any
    wanted: str = ""


def _one_of(choices: Iterable[str]) -> _Field:
    names = tuple(filter(None, choices))
    return _Field(Literal[names], f"one of {', '.join(names)}")


def _tables_of(header: str) -> _Field:
    return _Field(list[dict[str, Any]], f"tables that each start with [[{header}]], in double brackets")


_NOT_EMPTY = msgspec.Meta(min_length=1)
_FLAG = _Field(bool, "true or false, without quotes")
_NAME = _Field(Annotated[str, _NOT_EMPTY], "a name or a pattern in quotes")
_NAMES = _Field(str | Annotated[frozenset[str], _NOT_EMPTY], "a list of names in quotes")
_VERSION = _Field(Annotated[int, msgspec.Meta(ge=1)], "a whole number from 1 up")
_LEFT_TO_CONDITION = _Field(Any)

_DOCUMENT = {"format": _VERSION, "watchpoint": _tables_of("watchpoint")}
_WATCHPOINT = {
    "condition": _LEFT_TO_CONDITION,
    "glob": _NAME,
    "rules": _tables_of("watchpoint.rules"),
    "enabled": _FLAG,
    "lenient": _FLAG,
}
_RULE = {each.name: {bool: _FLAG, str: _NAME, frozenset: _NAMES}[type(each.default)] for each in fields(Rule)}
_RULE |= {"role": _one_of(get_args(Role)), "phase": _one_of(get_args(Phase))}


def load_watchpoints(path: Path) -> list[Watchpoint]:
    try:
        with path.open("rb") as file:
            return read_watchpoints(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise TensorstepError(f"Cannot read {path}: {error_text(error)}.") from None


def read_watchpoints(data: bytes, name: str) -> list[Watchpoint]:
    document = _parse(data, name)
    try:
        tables = _tables(document)
    except TensorstepError as error:
        raise TensorstepError(f"{name}: {error}") from None
    watchpoints = []
    for number, table in enumerate(tables, 1):
        try:
            watchpoints.append(_watchpoint(table))
        except TensorstepError as error:
            raise TensorstepError(f"{name}, watchpoint {number}: {error}") from None
    return watchpoints


def save_watchpoints(watchpoints: Iterable[Watchpoint], path: Path) -> None:
    data = watchpoints_text(watchpoints).encode()
    with replacing(path) as file:
        file.write(data)


def watchpoints_text(watchpoints: Iterable[Watchpoint]) -> str:
    # One at a time, or short ones would be packed into one line each, which is harder to edit.
    tables = [f"\n[[watchpoint]]\n{_table_text(each)}" for each in watchpoints]
    text = "".join([f"format = {FORMAT_VERSION}\n", *tables])
    if len(text.encode()) > MAX_BYTES or len(tables) > MAX_WATCHPOINTS:
        raise TensorstepError(
            f"A watchpoint file holds at most {MAX_WATCHPOINTS:,} watchpoints and {MAX_BYTES >> 20} MiB: "
            "tick scopes rather than single nodes."
        )
    return text


def _table_text(watchpoint: Watchpoint) -> str:
    table: dict[str, Any] = {"condition": watchpoint.condition.id, **watchpoint.parameters}
    if not watchpoint.enabled:
        table["enabled"] = False
    if watchpoint.lenient:
        table["lenient"] = True
    rules = watchpoint.rules
    if not rules:
        table["rules"] = []
    elif rules == default_rules(watchpoint.condition, glob := rules[0].glob):
        table, rules = table | ({"glob": glob} if glob else {}), ()
    parts = [tomli_w.dumps(table), *(tomli_w.dumps({"include": True} | rule.to_json()) for rule in rules)]
    return "[[watchpoint.rules]]\n".join(parts)


def _parse(data: bytes, name: str) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise TensorstepError(f"{name} is over {MAX_BYTES >> 20} MiB, the limit for a watchpoint file.")
    refuse_pointer(name, data)
    try:
        return tomllib.loads(decode_text(data, name))
    except RecursionError:
        raise TensorstepError(f"{name} is nested too deeply to be a watchpoint file.") from None
    except ValueError as error:
        raise TensorstepError(f"{name} is not valid TOML: {error!s:.200}.") from None


def _tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    # Before the other keys, of which a newer format may have more.
    version = _convert("format", document.get("format", FORMAT_VERSION), _VERSION)
    if version > FORMAT_VERSION:
        raise TensorstepError(
            f"it has format {version}, and this Tensorstep reads up to {FORMAT_VERSION}: upgrade to open it."
        )
    tables = _validated(document, _DOCUMENT).get("watchpoint", [])
    if not 0 < len(tables) <= MAX_WATCHPOINTS:
        raise TensorstepError(
            f"it has {len(tables):,} [[watchpoint]] tables, and needs 1 to {MAX_WATCHPOINTS:,}."
        )
    return tables


def _watchpoint(table: dict[str, Any]) -> Watchpoint:
    if "condition" not in table:
        raise TensorstepError('it needs a line such as condition = "tensor_overflow".')
    condition = condition_named(table["condition"])
    names = [each.name for main in condition.parameters for each in (main, *main.supports)]
    table = _validated(
        table, _WATCHPOINT | dict.fromkeys([*names, *dict(condition.fixed)], _LEFT_TO_CONDITION)
    )
    if "glob" in table and "rules" in table:
        raise TensorstepError("it takes glob or rules, not both; a rule can have a glob of its own.")
    glob = table.get("glob", "")
    rules = tuple(map(_rule, table["rules"])) if "rules" in table else default_rules(condition, glob)
    parameters = {key: value for key, value in table.items() if key not in _WATCHPOINT}
    made = Watchpoint.create(condition.id, parameters, rules)
    return replace(made, enabled=table.get("enabled", True), lenient=table.get("lenient", False))


def _rule(table: dict[str, Any]) -> Rule:
    values = _validated(table, _RULE)
    for key, value in values.items():
        if _RULE[key] is _NAMES and isinstance(value, str):
            values[key] = frozenset([value])
    return Rule(**values)


def _validated(table: dict[str, Any], schema: Mapping[str, _Field]) -> dict[str, Any]:
    """Key by key, since msgspec's own messages speak of Python's types and suggest no spelling."""
    for key in table:
        if key not in schema:
            close = difflib.get_close_matches(key[:60].lower(), schema, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(schema)}."
            raise TensorstepError(f"there is no key {key!r:.60}; {hint}")
    return {key: _convert(key, value, schema[key]) for key, value in table.items()}


def _convert(key: str, value: Any, field: _Field) -> Any:
    try:
        return msgspec.convert(value, field.type)
    except msgspec.ValidationError:
        raise TensorstepError(f"{key} must be {field.wanted}, not {value!r:.40}.") from None
