"""The map of layers by steps, on a graph shaped like a PyTorch run's."""

import numpy as np

from tensorstep.graph.model import Graph, Node, Program, TensorSpec
from tensorstep.queries.layer_map import MEASURES, LayerMap
from tensorstep.recording.recording import Recording
from tensorstep.wire.events import ROW, Place

LAYERS = ("stem", "body", "head")


def test_binning_keeps_the_worst_step_and_where_it_was():
    program, about = Program(), {"outputs": (TensorSpec(),)}
    program.add_graph(Graph("train"))
    for name in sorted(LAYERS):
        program.add(Node(f"{name}.weight", "Parameter", "weight", scope=(name,), trainable=True, **about))
    for name in LAYERS:
        program.add(Node(f"{name}/addmm", "addmm", scope=(name,), **about))
    about |= {"role": "gradient", "phase": "backward"}
    ids = [program.add(Node(f"{n}.weight.grad", "Grad", scope=("Gradients", n), **about)).id for n in LAYERS]
    rows = np.zeros((60_000, 3), ROW)
    rows["node"], rows["step"], rows["abs_mean"] = ids, np.arange(60_000)[:, None], 0.01
    rows["abs_mean"][[777, 59_998], [0, 1]] = 1e-12, 1e4
    rows["nan"][31_234:31_240, 2] = 1
    recording, layer_map = Recording.create(), LayerMap(MEASURES["Gradient size"])
    with recording.writing():
        recording.add_nodes(program.to_json())
    for start, end in ((0, 300), (300, 50_000), (50_000, 59_995), (59_995, 60_000)):
        with recording.writing():
            recording.add_rows(rows[start:end].tobytes())
        while not layer_map.catch_up(recording, end - 1):
            pass
    recording.close()
    picture = layer_map.picture(100, 200)
    assert picture.names == list(LAYERS) and picture.values.shape[1] <= 200 and picture.filled.all()
    odd = np.argwhere(picture.values != 0.01)
    np.testing.assert_array_equal(picture.values[tuple(odd.T)], [1e-12, 1e4, np.nan])
    assert [picture.place(*cell) for cell in odd] == list(map(Place, (777, 59_998, 31_234), ids))
    assert layer_map.picture(1, 1).place(0, 0) == Place(31_234, ids[2])
