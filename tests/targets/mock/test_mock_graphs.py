"""What the mock device says about itself before it runs."""

from itertools import islice

import numpy as np
import pytest

from tensorstep.errors import TensorstepError
from tensorstep.graph.outline import Outline
from tensorstep.targets.mock.pipeline import Batch, Repeat, ShapesDataset, Shuffle
from tensorstep.targets.mock.scenarios import SCENARIOS
from tensorstep.targets.mock.target import MockTarget
from tensorstep.wire.launch import DEMO_SCENARIOS, Launch


def test_every_listed_scenario_exists():
    assert SCENARIOS.keys() == DEMO_SCENARIOS.keys()


@pytest.mark.parametrize("target", ["demo:", "demo:sick", "demo:nan:nan"])
def test_an_unknown_scenario_is_refused_with_the_list(target):
    with pytest.raises(TensorstepError, match=", ".join(DEMO_SCENARIOS)):
        MockTarget(Launch(target))


def test_nodes_come_in_order_with_their_roles():
    program = MockTarget(Launch()).program
    assert [program.graphs[index].name for index in program.main_graphs] == ["train", "eval"]
    for node in program.nodes:
        assert all(port.node < node.id for port in node.inputs)
        assert all(program.nodes[port.node].graph == node.graph for port in node.inputs)
        assert node.trainable == (node.role == "weight")
        assert (node.phase == "backward") == (node.role == "gradient") == (node.forward is not None)
        if node.forward is not None:
            assert node.scope == ("Gradients", *program.nodes[node.forward].scope)
    assert any(item.kind == "aggregate" for item in Outline(program, 0).items)


def test_the_pipeline_is_described_from_its_last_stage():
    stages = [MockTarget(Launch()).info.pipeline]
    while stages[-1]["inputs"]:
        stages += stages[-1]["inputs"]
    assert [stage["type"] for stage in stages] == ["Repeat", "Batch", "Map", "Shuffle", "ShapesDataset"]
    assert stages[1]["settings"] == {"batch_size": 32}
    assert {"type": "Rescale", "settings": {"divisor": 255.0}} in stages[2]["operations"]


def test_each_epoch_has_every_record_once_in_a_new_order():
    source, random = ShapesDataset(24, 0.1, 0), np.random.default_rng(0)
    batches = list(islice(Repeat(Batch(Shuffle(source, 8), 4), 2).records(random), 20))
    seen = [image.tobytes() for images, _ in batches for image in images]
    records = sorted(image.tobytes() for image, _ in source.records(random))
    assert sorted(seen[:24]) == sorted(seen[24:]) == records
    assert seen[:24] != seen[24:]
