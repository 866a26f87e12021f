"""Opening what dataset.serialize writes."""

import json

import pytest

from pipeline_files import BRANCHED, WITH_NASTY_NAMES, stage, write
from support import case, refusal, report, tensorstep
from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import read_pipelines
from tensorstep.targets.mindspore.pipeline import MAX_LENGTH, MAX_PARTS
from tensorstep.targets.mindspore.pipeline_file import MAX_FILE, read_pipeline
from tensorstep.targets.registry import open_target
from tensorstep.wire.launch import Launch


def chain(length):
    return '{"op_type": "Take", "children": [' * length + "]}" * length


def stages_of(path):
    return read_pipelines(open_target(Launch(str(path))).info.pipeline)[0].stages


def test_info_lists_stages_after_their_inputs(tmp_path):
    code, found = report("info", write(tmp_path))
    assert (code, found["format"], found["graphs"]) == (0, "mindspore", [])
    assert [(each["type"], each["kind"], each["inputs"]) for each in found["pipeline"]] == [
        ("Cifar10Dataset", "Create", []),
        ("MapDataset", "Map", [0]),
        ("CSVDataset", "Create", []),
        ("Shuffle", "Shuffle", [2]),
        ("Map", "Map", [3]),
        ("Zip", "Other", [1, 4]),
        ("Batch", "Batch", [5]),
        ("RepeatDataset", "Repeat", [6]),
    ]
    assert found["pipeline"][1]["operations"] == [
        {"type": "Resize", "settings": {"size": [8, 9]}},
        {"type": "HwcToChw", "settings": {}},
    ]


def test_the_shared_cases():
    linear, branched = (stages_of(case(f"mindspore/pipeline_{name}.json")) for name in ("linear", "branched"))
    assert [each.type for each in linear] == ["MnistDataset", "Shuffle", "Map", "Map", "Batch", "Repeat"]
    assert [each.type for each in linear[2].operations] == ["Resize", "Rescale", "Normalize", "HwcToChw"]
    assert (len(branched), [each.type for each in branched if len(each.inputs) == 2]) == (
        11,
        ["Concat", "Zip"],
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_it_reads_the_same_however_it_was_saved(tmp_path, encoding):
    saved = open_target(Launch(str(write(tmp_path, BRANCHED, "SAVED.JSON", encoding))))
    assert saved.info.pipeline == read_pipeline(write(tmp_path))


BAD = {
    "is empty": lambda: b" \n",
    "line 2": lambda: b'{"op_type":\n',
    "UTF-8": lambda: b'{"op_type": "caf\xe9"}',
    "top level has no op_type": lambda: b"[1, 2]",
    "input of Zip": lambda: b'{"op_type": "Zip", "children": [null]}',
    "operator of Map": lambda: b'{"op_type": "Map", "operations": [{"tensor_op_name": 3}]}',
    "not a list": lambda: b'{"op_type": "Map", "children": {"a": 1}}',
    "digits": lambda: b"9" * 10_000,
    "too deeply": lambda: chain(10_000).encode(),
    "in a row": lambda: chain(MAX_LENGTH + 1).encode(),
    "stages and operators": lambda: json.dumps(stage("Zip", *[stage("A")] * MAX_PARTS)).encode(),
    "MiB": lambda: b"1" * (MAX_FILE + 1),
}


@pytest.mark.parametrize("cause", BAD)
def test_what_is_no_pipeline_is_refused_with_the_cause(tmp_path, cause):
    (tmp_path / "bad.json").write_bytes(BAD[cause]())
    with pytest.raises(TensorstepError, match=cause):
        read_pipeline(tmp_path / "bad.json")


def test_the_longest_pipeline_with_the_deepest_setting_crosses_the_wire(tmp_path):
    source = '{"op_type": "Source", "deep": ' + "[" * 300 + "]" * 300 + "}"
    (tmp_path / "long.json").write_text(chain(MAX_LENGTH - 1).replace("[]", f"[{source}]"))
    assert len(report("info", tmp_path / "long.json")[1]["pipeline"]) == MAX_LENGTH


def test_check_says_why_it_cannot_and_names_never_act_on_the_terminal(tmp_path):
    path = write(tmp_path, WITH_NASTY_NAMES)
    assert "no model" in refusal("check", path)
    done = tensorstep("info", path)
    assert (done.returncode, len(done.stdout.splitlines()), "\x1b" in done.stdout) == (0, 2, False)
