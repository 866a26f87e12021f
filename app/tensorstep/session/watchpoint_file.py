"""Sets of watchpoints as TOML files. See docs/watchpoints.md."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

import tomli_w
import tomllib

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Phase, Role
from tensorstep.system.files import error_text, replacing
from tensorstep.system.wrong_file_types import refuse_pointer
from tensorstep.watch.conditions import condition_named
from tensorstep.watch.rules import Rule
from tensorstep.watch.watchpoint import Watchpoint, default_rules

FORMAT_VERSION = 1
MAX_BYTES = 2 << 20
MAX_WATCHPOINTS = 1000
_KEYS = ("condition", "glob", "rules", "enabled")
_RULE_DEFAULTS = {each.name: each.default for each in fields(Rule)}
_CHOICES = {"role": [*filter(None, get_args(Role))], "phase": [*get_args(Phase)]}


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
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise TensorstepError(f"{name} is not text in UTF-8 or UTF-16: save it again as UTF-8.") from None
    except RecursionError:
        raise TensorstepError(f"{name} is nested too deeply to be a watchpoint file.") from None
    except ValueError as error:
        raise TensorstepError(f"{name} is not valid TOML: {error!s:.200}.") from None


def _tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    version = document.get("format", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise TensorstepError(f"format must be a whole number from 1 up, not {version!r:.40}.")
    if version > FORMAT_VERSION:
        raise TensorstepError(
            f"it has format {version}, and this Tensorstep reads up to {FORMAT_VERSION}: upgrade to open it."
        )
    _refuse_unknown(document, ("format", "watchpoint"))
    tables = _list_of_tables(document.get("watchpoint", []), "watchpoint")
    if not 0 < len(tables) <= MAX_WATCHPOINTS:
        raise TensorstepError(
            f"it has {len(tables):,} [[watchpoint]] tables, and needs 1 to {MAX_WATCHPOINTS:,}."
        )
    return tables


def _watchpoint(table: dict[str, Any]) -> Watchpoint:
    if "condition" not in table:
        raise TensorstepError('it needs a line such as condition = "tensor_overflow".')
    condition = condition_named(table["condition"])
    parameters = [each.name for main in condition.parameters for each in (main, *main.supports)]
    _refuse_unknown(table, dict.fromkeys([*_KEYS, *parameters, *dict(condition.fixed)]))
    if "glob" in table and "rules" in table:
        raise TensorstepError("it takes glob or rules, not both; a rule can have a glob of its own.")
    if "rules" in table:
        rules = tuple(map(_rule, _list_of_tables(table["rules"], "watchpoint.rules")))
    else:
        rules = default_rules(condition, _checked("glob", table["glob"], "") if "glob" in table else "")
    given = {key: value for key, value in table.items() if key not in _KEYS}
    enabled = _checked("enabled", table.get("enabled", True), True)
    return replace(Watchpoint.create(condition.id, given, rules), enabled=enabled)


def _rule(table: dict[str, Any]) -> Rule:
    _refuse_unknown(table, _RULE_DEFAULTS)
    return Rule(**{key: _checked(key, value, _RULE_DEFAULTS[key]) for key, value in table.items()})


def _checked(key: str, value: Any, default: Any) -> Any:
    """The value, if it is of the default's kind."""
    if isinstance(default, frozenset):
        names = [value] if isinstance(value, str) else value
        if isinstance(names, list) and names and all(isinstance(each, str) for each in names):
            return frozenset(names)
        wanted = "a list of names in quotes"
    elif key in _CHOICES and value not in _CHOICES[key]:
        wanted = f"one of {', '.join(_CHOICES[key])}"
    elif value == default == "":
        wanted = "a name or a pattern"
    elif type(value) is type(default):
        return value
    else:
        wanted = "true or false, without quotes" if isinstance(default, bool) else "text in quotes"
    raise TensorstepError(f"{key} must be {wanted}, not {value!r:.40}.")


def _list_of_tables(value: Any, header: str) -> list[dict[str, Any]]:
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return value
    raise TensorstepError(f"each entry of {header} starts with the line [[{header}]], in double brackets.")


def _refuse_unknown(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key[:60].lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}."
            raise TensorstepError(f"there is no key {key!r:.60}; {hint}")
