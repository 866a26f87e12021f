"""Language models: derived sizes, inputs that are typed or partial, and decoding, against a NumPy twin."""

import numpy as np
import pytest

from language_models import decode, decoder
from onnx_models import build, mlp, save_inputs
from support import find_node, refusal, report, run, tensorstep
from tensorstep.errors import TensorstepError
from tensorstep.session.session import Session
from tensorstep.targets.onnx.target import OnnxTarget
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch


def fed(path, **options):
    return OnnxTarget(Launch(path, **options)).feed.arrays(0)


@pytest.mark.parametrize(
    ("dims", "tokens", "mask"),
    [
        ({}, 16, 16),
        ({"past_sequence_length": 5}, 1, 6),
        ({"past_sequence_length": 5, "sequence_length": 3}, 3, 8),
    ],
)
def test_the_mask_spans_the_cache_and_the_tokens(tmp_path, dims, tokens, mask):
    arrays = fed(decoder(tmp_path), dims=dims)
    assert (arrays["input_ids"].shape[1], arrays["attention_mask"].shape[1]) == (tokens, mask)
    assert arrays["position_ids"].tolist() == [[*range(mask - tokens, mask)]]


def test_a_derived_size_is_worked_out_unless_it_is_set(tmp_path):
    def rename(model):
        model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "2*n - 1"

    path = build(
        tmp_path, "g (float[n] x, float[m] z) => (float[?] y) { y = Concat<axis=0>(x, z) }", edit=rename
    )
    assert fed(path, dims={"n": 4})["z"].shape == (7,)
    assert fed(path, dims={"2*n - 1": 3})["z"].shape == (3,)


def test_a_partial_file_is_completed_with_a_note(tmp_path):
    inputs = save_inputs(tmp_path, input_ids=np.array([[3, 4, 5]]))
    code, found = report("check", decoder(tmp_path), "--inputs", inputs)
    assert (
        code == 0
        and "not given were made up" in found["notes"][0]
        and "attention_mask int64 [1×3]" in found["notes"][0]
    )


@pytest.mark.parametrize("typed", ["3,4,5", " 3 4 5 ", "[3, 4, 5,]", "[[3, 4, 5]]", "(3, 4, 5)"])
def test_numbers_can_be_typed_in_the_usual_ways(tmp_path, typed):
    arrays = fed(decoder(tmp_path), typed={"attention_mask": "1", "input_ids": typed})
    assert (arrays["input_ids"].tolist(), arrays["attention_mask"].tolist()) == ([[3, 4, 5]], [[1, 1, 1]])


def test_typed_floats(tmp_path):
    typed = {"x": ".5, −1., 1e-3, inf, -Inf, NaN, 2, 0"}
    expected = np.array([[0.5, -1, 1e-3, np.inf, -np.inf, np.nan, 2, 0]], np.float32)
    np.testing.assert_array_equal(fed(mlp(tmp_path), typed=typed)["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"typed": {"ids": "1"}}, "has no input ids"),
        ({"typed": {"input_ids": "one"}}, "takes numbers such as"),
        ({"typed": {"input_ids": "[[1], [2, 3]]"}}, "takes numbers such as"),
        ({"typed": {"input_ids": "[" * 5000}}, "takes numbers such as"),
        ({"typed": {"input_ids": "1.5"}}, "as typed is float64"),
        ({"text": " "}, "has no tokens"),
    ],
)
def test_bad_typing_is_refused(tmp_path, options, message):
    with pytest.raises(TensorstepError, match=message):
        fed(decoder(tmp_path), **options)


def test_text_needs_a_sound_tokenizer(tmp_path):
    path, tokenizer = decoder(tmp_path), tmp_path / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text(), "utf-16")
    assert fed(path, text="w3 w4")["input_ids"].tolist() == [[3, 4]]
    tokenizer.write_text("{}")
    assert "cannot be read as a tokenizer" in refusal("check", path, "--text", "w3")
    tokenizer.unlink()
    assert "needs a tokenizer.json beside decoder.onnx" in refusal("check", path, "--text", "w3")


def test_each_step_decodes_a_token_and_earlier_steps_can_be_computed_again(tmp_path):
    expected = decode([3, 4, 5], 6)
    with Session(Launch(decoder(tmp_path), text="w3 w4 w5", budget=0)) as session:
        run(session, steps=6)
        assert session.info.decoded.split() == [f"w{token}" for _, token in expected]
        node = find_node(session.program, "/layers.1/Tanh")
        for step, (result, _) in enumerate(expected):
            np.testing.assert_allclose(session.value(Place(step, node.id)), result, atol=1e-5)


def test_a_later_token_can_be_extracted(tmp_path):
    part = tmp_path / "part.onnx"
    done = tensorstep(
        "extract", decoder(tmp_path), "/layers.1/Tanh", "-o", part, "--step", 3, "--input", "input_ids=3,4"
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(
        np.load(tmp_path / "part.outputs.npz")["x2"], decode([3, 4], 4)[3][0], atol=1e-5
    )


def test_info_says_what_the_file_says_and_what_the_runtime_would_refuse(tmp_path):
    about = report("info", decoder(tmp_path))[1]["properties"]
    assert (about["producer"], about["metadata"]) == ("<b>maker 1.2", {"licence": "none"})
    assert about["bytes"] == (tmp_path / "decoder.onnx").stat().st_size and about["parameters"] >= 8 * (
        23 * 2 + 64 + 16
    )
    twice = build(tmp_path, 'g (float[2] x) => (float[2] y) { ["n"] a = Relu(x) ["n"] y = Neg(a) }')
    for command in ("info", "check"):
        assert "would refuse this file: several nodes are called n." in report(command, twice)[1]["notes"][0]
    mixed = build(tmp_path, "g (float[2] x, int64[2] i) => (float[2] y) { y = Add(x, i) }")
    assert "would refuse this file: Type Error" in report("info", mixed)[1]["notes"][0]
