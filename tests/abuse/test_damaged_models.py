"""A damaged model, or damaged inputs, end in a result or a sentence."""

import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_models
from abuse.damage import chances, command, damaged, damaged_message, gives_result
from drawing.geometry import draw
from drawing.sample_graphs import all_open
from tensorstep.drawing.look import Look
from tensorstep.graph.model import Program, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.recording.program_json import extend_program
from tensorstep.targets.onnx.input_files import read_inputs
from tensorstep.targets.registry import open_target
from tensorstep.wire.launch import Launch


def of_many_kinds(folder):
    text = """g (float[n, 2] x, seq(float[2]) row) => (float[?, 2] y, string[1] words) {
        words = Constant<value_strings = ["a"]>()
        [join] joined = ConcatFromSequence<axis = 0, new_axis = 1>(row)
        [widen] wide = Cast<to = 1>(half)
        [call] leaky = local.Leaky<slope = 0.5>(joined)
        [sum] y = Sum(leaky, wide, thin, x)
    }
    <domain: "local", opset_import: ["": 18]>
    Leaky <slope> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }"""

    def edit(model):
        values, at = numpy_helper.from_array(np.float32([3]), "thin"), numpy_helper.from_array(np.array([1]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, at, [2]))
        model.graph.node[1].metadata_props.add(key="namespace", value=": Net/layer: Block/join: cat")
        normal = model.graph.initializer[0]
        (folder / "half.bin").write_bytes(normal.raw_data)
        onnx.external_data_helper.set_external_data(normal, "half.bin", 0, 4)
        normal.ClearField("raw_data")

    return onnx_models.build(folder, text, {"half": np.float16([1, 2])}, edit=edit)


MODELS = (onnx_models.mlp, onnx_models.countdown, onnx_models.half_overflow, of_many_kinds)


def damaged_model(folder, chance):
    """The valid model and its damaged copy."""
    valid = Path(chance.choice(MODELS)(folder))
    data, path = valid.read_bytes(), folder / "damaged.onnx"
    parses = chance.random() < 0.5
    path.write_bytes(
        damaged_message(onnx.load_from_string(data), chance) if parses else damaged(data, chance)
    )
    return valid, path


def open_and_draw(path):
    target, program = open_target(Launch(str(path))), Program()
    extend_program(program, json.loads(json.dumps(target.program.to_json())))
    json.dumps(target.info.to_json())
    draw(outline := Outline(program), all_open(outline), None, look=Look(True, "ports"))


def test_opening(tmp_path):
    results = [gives_result(open_and_draw, damaged_model(tmp_path, each)[1]) for each in chances("open", 150)]
    assert len(results) > sum(results) > len(results) // 10


def run_a_command(folder, chance):
    while not gives_result(open_target, Launch(str((models := damaged_model(folder, chance))[1]))):
        pass
    valid, path = models
    last = onnx.load(valid, load_external_data=False).graph.node[-1].name
    return command(
        *chance.choice(
            [
                ("check", path, "--record", folder / "run.tstep"),
                ("compare", valid, path),
                ("compare", path),
                ("extract", path, last, "-o", folder / "part.onnx"),
                ("fuse", path, "--seconds", 0.1),
            ]
        )
    )


def test_running(tmp_path):
    for chance in chances("run", 2):
        run_a_command(tmp_path, chance)


def saved(save, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


X = onnx_models.normal(2, 3)
INPUTS = {
    "x.npy": saved(np.save, arr=X),
    "x.npz": saved(np.savez, x=X),
    "packed.npz": saved(np.savez_compressed, x=X),
    "input_0.pb": numpy_helper.from_array(X, "x").SerializeToString(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", INPUTS)
def test_inputs(tmp_path, name):
    def read():
        x = read_inputs(tmp_path if name.endswith(".pb") else path, [TensorSpec("x", "float32", ("n", 3))])[
            "x"
        ]
        assert (x.dtype, x.shape[1:]) == (np.float32, (3,))

    path, results = tmp_path / name, []
    for chance in chances(name, 200):
        path.write_bytes(damaged(INPUTS[name], chance))
        results.append(gives_result(read))
    assert any(results) and not all(results)


def test_ops_that_lack_an_input(tmp_path):
    text = "g (float[2] x) => (float[2] y) { y = Sum(x, , x) }"
    code, said = command("check", onnx_models.build(tmp_path, text))
    assert code == 3 and "left out" in said
