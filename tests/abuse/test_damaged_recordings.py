"""A damaged recording ends in a result or a sentence, in every command and in the window."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from abuse.damage import chances, command, damaged, damaged_json
from support import ROOT
from window_user import User

SAMPLE = ROOT / "tests/recording/format-1.tstep"
TABLES = ("meta", "meta", "program", "program", "specs", "tail", "hits", "findings", "kept")


def damage_bytes(path, chance):
    """In place, as a disk would. What shifts the pages is refused by SQLite at once."""
    data = bytearray(SAMPLE.read_bytes())
    at = chance.choice([at for at in chance.sample(range(len(data) - 50), 200) if data[at]])
    data[at : at + 50] = damaged(data[at : at + 50], chance).ljust(50)[:50]
    path.write_bytes(data)


def damage_a_cell(path, chance):
    shutil.copy(SAMPLE, path)
    table = chance.choice(TABLES)
    with closing(sqlite3.connect(path)) as database, database:
        found = database.execute(f"SELECT rowid, * FROM {table}")
        row = dict(
            zip([each[0] for each in found.description[1:]], (values := chance.choice(found.fetchall()))[1:])
        )
        column = "json" if "json" in row and chance.random() < 0.8 else chance.choice(list(row))
        if column == "json":
            value = json.dumps(damaged_json(json.loads(row[column]), chance))
        elif isinstance(row[column], bytes):
            value = damaged(row[column], chance)
        else:
            value = chance.choice((-5, 0, 1, 70_000, 2**62, 0.5, "x", b"x"))
        try:
            database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (value, values[0]))
        except sqlite3.IntegrityError:
            database.execute(f"DELETE FROM {table} WHERE rowid = ?", values[:1])


def use_every_command(path):
    if command("check", path)[0] == 2:
        return False
    command(
        "check",
        path,
        "--json",
        "--watch",
        "tensor_too_large:max_gt=1",
        "--record",
        path.with_name("copy.tstep"),
    )
    command("info", path)
    command("tensor", path, "loss/NLLLoss", "--step", 3, "-o", path.with_suffix(".npy"))
    command("compare", SAMPLE, path)
    return True


@pytest.mark.parametrize("damage", [damage_bytes, damage_a_cell])
def test_the_commands(tmp_path, damage):
    path, results = tmp_path / "run.tstep", []
    for chance in chances(damage.__name__, 8):
        damage(path, chance)
        results.append(use_every_command(path))
    assert any(results) and not all(results)


def look_around(user, path):
    user.open(path)
    if user.window.session_model.ready:
        for node in user.session.program.nodes[36:37]:
            user.window.shared_cursor.select_node(node.id)
            user.settle()


def test_the_window(tmp_path, qtbot):
    user = User(qtbot)
    try:
        for number, chance in enumerate(chances("window", 3)):
            damage_a_cell(path := tmp_path / f"{number}.tstep", chance)
            look_around(user, path)
    finally:
        user.leave()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data["nodes"][5].update(scope=["s"] * 10_000), "nested more than 100 deep"),
        (lambda data: data.update(graphs=[["a", "body", 1, []], ["b", "body", 0, []]]), "a graph lies in"),
        (lambda data: data["nodes"][5].update(inputs=[[10**6, 0]]), "do not fit together"),
        (lambda data: data["nodes"][2].update(inputs=[[7, 0]]), None),  # a cycle, as a loop has
        (lambda data: data["nodes"][5].update(from_a_later_release=1), None),
    ],
)
def test_a_graph_that_no_target_would_send(tmp_path, qapp, change, cause):
    path = shutil.copy(SAMPLE, tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        change(data := json.loads(database.execute("SELECT json FROM program").fetchone()[0]))
        database.execute("UPDATE program SET json = ?", (json.dumps(data),))
    code, said = command("export", path, "--expand", "all", "-o", tmp_path / "graph.dot")
    assert (code, cause in said) == (2, True) if cause else code == 0, said
