"""Names, tables and damaged files of a dump."""

import os
import pickle
import random
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mindspore_dumps as net
from mindspore_dumps import ADD, LOG, LOSS, MATMUL, RELU, dump, file_of
from mindspore_views import opened
from support import refusal, report
from tensorstep.errors import TensorstepError
from tensorstep.graph.search import find_tensor
from tensorstep.targets.mindspore.dump.names import Label, parse_name
from tensorstep.targets.mindspore.dump.tables import read_statistics
from tensorstep.wire.events import Place


def value(target, name, step=0):
    return target.adapter.array(target.value(Place(step, *find_tensor(target.program, name))))


def test_any_name_survives_its_file_name():
    chance = random.Random(7)
    pieces = [
        "conv",
        "0",
        "12",
        ".",
        "..",
        "-op3",
        "_",
        "input",
        "output",
        "npy",
        "图",
        " ",
        ".0.0.5.input.1.",
    ]
    for _ in range(3000):
        name = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        label = Label(
            chance.choice(["Conv2D", "Parameter"]), name, chance.getrandbits(52), chance.random() < 0.5,
            chance.randrange(300), chance.choice(["DefaultFormat", "NC1HWC0"]), chance.choice(["", "float16"]),
        )  # fmt: skip
        side, dtype = "input" if label.is_input else "output", f".{label.dtype.title()}" * bool(label.dtype)
        file = f"{label.op}.{name}.{chance.randrange(99)}.7.{label.time}.{side}.{label.slot}.{label.layout}{dtype}.npy"
        assert parse_name(file) == label
        assert parse_name(file[: -chance.randint(1, 4)]) is None


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_damaged_files_are_named_and_the_rest_is_checked(tmp_path):
    dump(tmp_path, sides=["output"], nan_at=2)
    damaged = [file_of(tmp_path, name, 0) for name in (ADD, LOG, MATMUL, RELU, LOSS)]
    cut, empty, header, objects, pickled = damaged
    cut.write_bytes(cut.read_bytes()[:-5])
    empty.write_bytes(b"")
    header.write_bytes(header.read_bytes().replace(b"(2, 3)", b"(2, 3("))
    np.save(objects, np.array([Marks(tmp_path / "ran")]))
    pickled.write_bytes(pickle.dumps(Marks(tmp_path / "ran")))
    for name in (".dump_metadata/config.json", "execution_order/ms_global_execution_order_graph_0.csv"):
        damaged.append(net.written(tmp_path / "rank_0" / name, b"\xff{\n"))
    code, found = report("check", tmp_path)
    assert (code, found["origin"]["node"], (tmp_path / "ran").exists()) == (1, LOG, False)
    assert [sum(path.name in note for note in found["notes"]) for path in damaged] == [1] * 7
    with pytest.raises(TensorstepError, match=cut.name):
        value(opened(tmp_path), ADD)


def test_without_its_graph_a_dump_still_has_its_ops(tmp_path):
    dump(tmp_path, nan_at=1)
    graph = tmp_path / "rank_0/graphs/ms_output_trace_code_graph_0.pb"
    graph.write_bytes(graph.read_bytes()[:200])
    found = report("check", tmp_path, "--keep-going")[1]
    assert [(each["node"], each["step"]) for each in found["origins"]] == [(LOG, 1)]
    assert graph.name in found["notes"][0]


def test_opening_looks_into_no_iteration(tmp_path, monkeypatch):
    dump(tmp_path)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path)) or scandir(path))
    target, iterations = opened(tmp_path), tmp_path / "rank_0/Net/0"
    assert target.info.steps == 3 and not [each for each in listed if each.parent == iterations]
    value(target, LOG, 2)
    assert [each.name for each in listed if each.parent == iterations] == ["2"]


def test_a_dump_with_nothing_to_run(tmp_path):
    dump(tmp_path, steps=1)
    shutil.rmtree(tmp_path / "rank_0/Net")
    assert "no dumped iteration" in refusal("check", tmp_path)
    shutil.rmtree(tmp_path / "rank_0/graphs")
    with pytest.raises(TensorstepError, match="no graph and no tensor"):
        opened(tmp_path)


def test_renamed_files_and_other_dtypes(tmp_path):
    (steps,) = dump(tmp_path, steps=1, sides=["output"])
    long, halved, swapped = (file_of(tmp_path, name, 0) for name in (LOG, ADD, RELU))
    long.rename(long.with_name("8071.npy"))
    long.with_name("mapping.csv").write_text(f"8071.npy,{long.name}\n")
    halved.unlink()
    np.save(str(halved).replace("Float32", "BFloat16"), expected := steps[0][ADD].astype(ml_dtypes.bfloat16))
    np.save(swapped, np.asfortranarray(steps[0][RELU].astype(">f4")))
    target = opened(tmp_path)
    for name, values in ((LOG, steps[0][LOG]), (ADD, expected.astype("f4")), (RELU, steps[0][RELU])):
        assert np.array_equal(value(target, name), values)


TABLE = (
    "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value,Min Value,NaN Count\n"
    'Sub,Default_Sub-op0,0,0,1733905446819790,output,1,24,float32,"(2,3)",1.5,-2.25e-07,2,\n'
)
SAVED = {
    "as written": TABLE,
    "notepad": "\ufeff" + TABLE.replace("\n", "\r\n") + "\r\n",
    "old mac": TABLE.replace("\n", "\r"),
    "tabs": TABLE.replace(",", "\t").replace("2\t3", "2,3"),
    "spreadsheet": "sep=;\r\n"
    + TABLE.replace(",", ";")
    .replace('"(2;3)"', "(2,3)")
    .replace("1733905446819790", "1.73391E+15")
    .replace(".", ","),
}


@pytest.mark.parametrize("saved", SAVED)
def test_statistics_as_editors_save_them(tmp_path, saved):
    ((label, row),) = read_statistics(net.written(tmp_path / "s.csv", SAVED[saved].encode()), pytest.fail)
    assert (label.name, label.is_input, label.slot, row.shape) == ("Default_Sub-op0", False, 1, (2, 3))
    assert (row.stats.max, row.stats.min, row.stats.nan) == (1.5, -2.25e-07, 2)


def test_damaged_statistics_say_where(tmp_path):
    path, told = net.written(tmp_path / "s.csv", (TABLE + TABLE.splitlines()[1][:-12]).encode()), []
    assert len(list(read_statistics(path, told.append))) == 1
    assert told == [f"{path} is damaged in line 3, which is left out."]
    path.write_text(TABLE, "utf-16")
    assert len(list(read_statistics(path, pytest.fail))) == 1
    path.write_text(TABLE.partition("\n")[2])
    with pytest.raises(TensorstepError, match="no header"):
        list(read_statistics(path, pytest.fail))


def test_a_part_of_a_dump_and_a_nodes_short_name_lead_to_the_whole(tmp_path):
    dump(tmp_path)
    iteration = next(tmp_path.rglob("*.npy")).parent
    assert f"open {tmp_path / 'rank_0'}." in refusal("info", iteration)
    short = LOG.rpartition("/")[2]
    assert f"did you mean '{LOG}'" in refusal("tensor", tmp_path, short, "-o", tmp_path / "out.npy")
