from pathlib import Path

from support import refusal, report, tensorstep

SAMPLE = Path(__file__).parents[1] / "session" / "watchpoints_format_1.toml"


def test_recommended_names_the_faulty_layer():
    code, found = report("check", "demo:frozen-weight", "--recommended")
    assert (code, [hit["node"] for hit in found["hits"]]) == (1, ["conv2.weight"])


def test_a_watch_file_finds_the_same_in_a_run_and_in_its_recording(tmp_path):
    run = ("check", "demo:dead-relu", "--steps", 2, "--keep-going")
    code, live = report(*run, "--watch-file", SAMPLE)
    assert (code, live["hits"][0]["node"]) == (1, "network/conv2/Relu")
    assert tensorstep(*run, "--record", tmp_path / "run.tstep").returncode == 0
    assert report("check", tmp_path / "run.tstep", "--watch-file", SAMPLE)[1]["hits"] == live["hits"]


def test_a_file_that_is_missing_or_matches_nothing_is_refused(tmp_path):
    path = tmp_path / "set.toml"
    assert "no such file" in refusal("check", "demo", "--watch-file", path)
    path.write_text('[[watchpoint]]\ncondition = "tensor_overflow"\nglob = "encoder/*"')
    assert "matches a node" in refusal("check", "demo", "--watch-file", path)
