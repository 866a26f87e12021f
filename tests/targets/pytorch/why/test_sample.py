"""An origin names the record at fault, or says nothing."""

from pathlib import Path

import pytest

from support import case, report, tensorstep

pytest.importorskip("torch")

SAMPLES = Path(__file__).with_name("samples.py")
FROM_LOADERS = ["shuffled", "subsets", "workers", "fetched_ahead", "micro_batches", "in_the_data"]


def sample_of(name, *options):
    code, found = report("check", SAMPLES, *options, "--", name)
    assert code == 1 and found["complete"], found["notes"]
    return found["origin"]["sample"]


@pytest.mark.parametrize("name", FROM_LOADERS)
def test_the_record_is_found_through_a_loader(name):
    sample = sample_of(name)
    assert (sample["index"], sample["key"]) == (13, "x")
    assert sample["text"].endswith('is record 13 of Records (name "r13")')
    assert name not in ("fetched_ahead", "micro_batches") or sample["row"] == 5


@pytest.mark.parametrize("name", ["shuffled", "micro_batches", "in_the_data"])
def test_a_replay_finds_the_same(name):
    assert sample_of(name, "--guard")["index"] == 13


@pytest.mark.parametrize("name", ["by_hand", "sliced"])
def test_a_batch_cut_from_a_tensor_gives_the_row_there(name):
    assert sample_of(name)["index"] == 13


@pytest.mark.parametrize("name", ["streamed", "sorted_by_collate"])
def test_an_index_that_is_not_certain_is_null(name):
    sample = sample_of(name)
    assert sample["index"] is None and sample["text"].endswith('(name "r13")')


@pytest.mark.parametrize("name", ["mixed", "every_row"])
def test_nothing_is_said_if_no_one_sample_is_at_fault(name):
    assert sample_of(name) is None


def test_a_gradient_is_followed_through_a_transformer():
    printed = tensorstep("check", case("causes/bwd_duplicate_pair.py")).stdout
    assert 'Sample: row 2 is record 42 of Pairs (uid "pair-42")' in printed
