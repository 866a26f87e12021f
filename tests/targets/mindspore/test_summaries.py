"""Opening summary files, lineage files and their folders."""

import itertools

import pytest

from mindspore_views import graph, opened, record, summary_folder, summary_records, written
from support import case, refusal, report
from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import read_pipelines

NAME = "events.out.events.summary.100.0.host_MS"


def stages(target):
    return [each for pipeline in read_pipelines(target.info.pipeline) for each in pipeline.stages]


def graphs(target):
    return [each.name for each in target.program.graphs]


def test_a_real_summary_folder_has_the_pipeline_that_serialize_wrote():
    code, found = report("info", case("mindspore/summary_linear"))
    assert (code, [each["ops"] for each in found["graphs"]], found["notes"]) == (0, [52], [])
    serialized = stages(opened(case("mindspore/pipeline_linear.json")))
    assert [(each["type"], each["operations"]) for each in found["pipeline"]] == [
        (stage.type, [{"type": each.type, "settings": each.settings} for each in stage.operations])
        for stage in serialized
    ]
    # A lineage file leaves empty lists out.
    assert [each["settings"] for each in found["pipeline"]] == [
        {key: value for key, value in each.settings.items() if value != []} for each in serialized
    ]


def test_each_file_opens_alone_under_any_name_and_the_folder_has_both(tmp_path):
    summary, lineage = summary_folder(tmp_path / "run")
    for folder, notes in {tmp_path / "run": [], tmp_path: ["This is the summary in run."]}.items():
        both = opened(folder)
        assert (graphs(both), both.info.notes) == (["net"], notes)
    source, mapped, batch = stages(both)
    assert source.settings == {"sampler": {"sampler_name": "RandomSampler"}, "usage": None}
    assert (mapped.settings, mapped.operations[0].settings) == (
        {"input_columns": ["image"]},
        {"size": [8, 9]},
    )
    assert batch.settings == {"batch_size": 2, "drop": True}
    summary, lineage = opened(summary.rename(tmp_path / "a")), opened(lineage.rename(tmp_path / "b.json"))
    assert (graphs(summary), stages(summary)) == (["net"], [])
    assert (graphs(lineage), lineage.info.pipeline) == ([], both.info.pipeline)


def test_a_folder_shows_its_newest_run_and_names_what_it_left_out(tmp_path):
    older = summary_folder(tmp_path, 99, "old", batch_size=1)
    for file in summary_folder(tmp_path, 100, "new", batch_size=7):
        file.rename(file.with_name(file.name.upper()))
    target = opened(tmp_path)
    assert (graphs(target), stages(target)[-1].settings["batch_size"]) == (["new"], 7)
    assert sorted(target.info.notes) == [f"{each.name} is older, and is left out." for each in older]


def test_a_folder_of_several_runs_names_them(tmp_path):
    for name in ("rank_0", "rank_1"):
        summary_folder(tmp_path / name)
    assert "2 runs: open one of rank_0, rank_1" in refusal("info", tmp_path)
    assert graphs(opened(tmp_path / "rank_1")) == ["net"]


def test_a_summary_that_is_still_being_written_opens_up_to_its_last_whole_record(tmp_path):
    records = summary_records()
    data, ends = b"".join(records), list(itertools.accumulate(map(len, records)))
    for size in range(len(data) + 1):
        path = written(tmp_path / NAME, data[:size])
        if size < ends[0]:
            with pytest.raises(TensorstepError, match="still being written" if size else "is empty"):
                opened(path)
            continue
        target = opened(path)
        assert graphs(target) == ["net"] * (size >= ends[1])
        assert ["still being written" in note for note in target.info.notes] == [True] * (size not in ends)


@pytest.mark.parametrize(
    "at", [0, 9, 14, -1], ids=["length", "check of length", "payload", "check of payload"]
)
def test_a_damaged_record_is_located_and_those_before_it_count(tmp_path, at):
    before, damaged = b"".join(summary_records()), bytearray(record({4: graph("later")}))
    damaged[at] ^= 1
    target = opened(written(tmp_path / NAME, before + damaged))
    assert graphs(target) == ["net"]
    assert f"{NAME} has a damaged record at byte {len(before):,}" in target.info.notes[0]


def test_a_whole_record_that_is_no_event_is_skipped(tmp_path):
    target = opened(written(tmp_path / NAME, record(b"\xff") + b"".join(summary_records())))
    assert graphs(target) == ["net"] and "1 of 4" in target.info.notes[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (bytes(100), "has a damaged record"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (record({3: "brain.Event:2"}), "is TensorBoard's"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_of_its_folder_opens(tmp_path, data, cause):
    summary = written(summary_folder(tmp_path)[0], data)
    target = opened(tmp_path)
    assert len(stages(target)) == 3 and target.info.notes[0].startswith(f"{NAME} {cause}")
    with pytest.raises(TensorstepError, match=cause):
        opened(summary)
