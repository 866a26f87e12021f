"""Dumps of a small training run, computed with NumPy and written as MindSpore 2.0 or 2.10 would."""

import csv
import itertools
import json
import tarfile

import numpy as np

from mindspore_views import encoded, written
from support import case

NET, GRAD, OPT = "Default/network-Net/", "Gradients/Default/network-Net/", "Default/optimizer-SGD/"
ADD, LOG, MATMUL = f"{NET}Add-op1", f"{NET}Log-op2", f"{NET}fc-Dense/MatMul-op4"
RELU, FLAT, LOSS = f"{NET}ReLU-op5", f"{NET}Flatten-op6", f"{NET}ReduceMean-op7"
GRADIENT, SHARED, UPDATE = (
    f"{GRAD}fc-Dense/MatMul-op8",
    f"{OPT}AllReduce-op9",
    f"{OPT}ApplyGradientDescent-op10",
)
LOAD, EVAL = f"{NET}Load-op3", "Default/eval-Net/MatMul-op12"
_SHAPES = {"x": (2, 4), "fc.weight": (4, 3), "rate": ()}
_TRAIN = [
    (ADD, ["x", "cst1"], (2, 4)),
    (LOG, [ADD], (2, 4)),
    (LOAD, ["fc.weight"], (4, 3)),
    (MATMUL, [LOG, LOAD], (2, 3)),
    (RELU, [MATMUL], (2, 3)),
    (FLAT, [RELU], (6,)),
    (LOSS, [FLAT], ()),
    (GRADIENT, [LOG, RELU], (4, 3)),
    (SHARED, [GRADIENT], (4, 3)),
    (UPDATE, ["fc.weight", "rate", SHARED], (4, 3)),
]
_EVAL = [
    ("Default/eval-Net/Load-op11", ["fc.weight"], (4, 3)),
    (EVAL, ["x", "Default/eval-Net/Load-op11"], (2, 3)),
]
COUNTED = [
    "Max Value",
    "Min Value",
    "Avg Value",
    "NaN Count",
    "Negative Inf Count",
    "Positive Inf Count",
    "Zero Count",
]
BRIEF = ["Max Value", "Min Value", "L2Norm Value"]
_STATISTICS = {
    "Max Value": np.max,
    "Min Value": np.min,
    "Avg Value": np.mean,
    "L2Norm Value": np.linalg.norm,
    "NaN Count": lambda values: np.isnan(values).sum(),
    "Negative Inf Count": lambda values: np.isneginf(values).sum(),
    "Positive Inf Count": lambda values: np.isposinf(values).sum(),
    "Zero Count": lambda values: (values == 0).sum(),
}


def real_dump(name, folder):
    with tarfile.open(case(f"mindspore/{name}.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def train(steps=3, nan_at=None, ranks=1, bad_rank=0, evals=(), rate=0.1):
    """For each rank and step, every tensor by name. fc.weight is as the step left it, and Load as it found it."""
    weight, rate = np.linspace(0.1, 1.2, 12, dtype="f4").reshape(4, 3), np.float32(rate)
    runs = [[] for _ in range(ranks)]
    for step in range(steps):
        for rank, run in enumerate(runs):
            x = np.random.default_rng([rank, step]).random((2, 4), "f4")
            x[1, 2] = -3 if (step, rank) == (nan_at, bad_rank) else x[1, 2]
            made = {"x": x, "cst1": np.float32(1), "rate": rate, "fc.weight": weight, ADD: x + 1}
            with np.errstate(all="ignore"):
                made |= {LOAD: weight, LOG: np.log(x + 1)}
            made[MATMUL] = made[LOG] @ weight
            made[RELU] = np.fmax(made[MATMUL], 0)
            made |= {FLAT: made[RELU].ravel(), LOSS: made[RELU].mean()}
            made[GRADIENT] = made[LOG].T @ ((made[RELU] > 0) / np.float32(6))
            evaluated = {"x": x, "fc.weight": weight, _EVAL[0][0]: weight, EVAL: x @ weight}
            run.append(evaluated if step in evals else made)
        if step not in evals:
            shared = sum(run[-1][GRADIENT] for run in runs)
            weight = weight - rate * shared
            for run in runs:
                run[-1] |= {SHARED: shared, UPDATE: weight, "fc.weight": weight}
    return runs


def dump(
    root, version="2.10", only_steps=None, only_ops=None, sides=("input", "output"), columns=None, **run
):
    """`columns` makes it a dump of statistics. Returns what `train` does."""
    runs, clock = train(**run), itertools.count(1_700_000_000_000_000)
    for rank, steps in enumerate(runs):
        folder = root / f"rank_{rank}"
        config = {"device_target": "CPU", "ms_version": version}
        written(folder / ".dump_metadata/config.json", json.dumps(config).encode())
        for graph, ops in enumerate((_TRAIN, _EVAL)):
            ran = [step for step, made in enumerate(steps) if ops[-1][0] in made]
            if ran:
                write_graph(folder, graph, ops, ran, LOSS if ops is _TRAIN else EVAL)
            for step in ran if only_steps is None else set(ran) & set(only_steps):
                tensors = [
                    (op, _spelt(name, version), next(clock), side, slot, values)
                    for op, name, side, slot, values in _tensors(ops, steps[step])
                    if op == "Parameter" or (side in sides and name in (only_ops or [name]))
                ]
                (where := folder / "Net" / str(graph) / str(step)).mkdir(parents=True)
                _write_statistics(where, tensors, columns) if columns else _write_files(
                    where, tensors, version
                )
    return runs


def write_graph(folder, graph, ops, ran, result, root=None):
    """Each op is its full name, its inputs and its shape."""
    read = {source for _, sources, _ in ops for source in sources}
    serial = {name: str(number) for number, (name, _, _) in enumerate(ops, 1)}
    nodes = [
        {
            1: [{1: serial.get(each, each)} for each in sources],
            2: serial[name],
            3: op_type(name),
            6: _type(shape),
            8: name,
            9: f"# In file /models/net.py:{10 + int(serial[name])}/    y = op(x)/\n",
        }
        for name, sources, shape in ops
    ]
    proto = {
        1: nodes,
        2: f"kernel_graph{graph}",
        3: [{1: name, 2: _type(shape)} for name, shape in _SHAPES.items() if name in read],
        4: {1: serial[result], 2: _type(next(shape for name, _, shape in ops if name == result))},
        5: [{1: "cst1", 2: {1: 14}, 3: "Default/data-1"}] * ("cst1" in read),
        6: str(graph if root is None else root),
    }
    order = ["NodeExecutionOrder-FullNameWithScope", *(name for name, _, _ in ops if op_type(name) != "Load")]
    written(folder / f"graphs/ms_output_trace_code_graph_{graph}.pb", encoded({1: 1, 4: proto}))
    for name, lines in (("execution", order), ("global_execution", ran)):
        text = "".join(f"{each}\n" for each in lines)
        written(folder / f"execution_order/ms_{name}_order_graph_{graph}.csv", text.encode())


def op_type(name):
    return name.rpartition("/")[2].partition("-")[0]


def file_of(root, name, step, side="output"):
    (path,) = root.glob(f"rank_0/Net/*/{step}/*{_spelt(name, '2.0')}.*.{side}.0.*")
    return path


def _type(shape):
    return {1: 14, 2: {1: 11, 2: {1: [{1: size} for size in shape]}}}


def _spelt(name, version):
    return name.rpartition("/")[2] if version == "2.0" else name.replace("/", "_").replace(".", "_")


def _tensors(ops, made):
    for name, sources, _ in ops:
        if (op := op_type(name)) != "Load":
            yield from ((op, name, "input", slot, made[each]) for slot, each in enumerate(sources))
            yield op, name, "output", 0, made[RELU if name == FLAT else name]
    read = {source for _, sources, _ in ops for source in sources}
    yield from (("Parameter", name, "output", 0, made[name]) for name in _SHAPES if name in read)


def _write_files(folder, tensors, version):
    for op, name, time, side, slot, values in tensors:
        dtype = "" if version == "2.0" else ".Float32"
        np.save(folder / f"{op}.{name}.0.0.{time}.{side}.{slot}.DefaultFormat{dtype}.npy", values)


def _write_statistics(folder, tensors, columns):
    with open(folder / "statistic.csv", "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        first = "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape"
        table.writerow([*first.split(","), *columns])
        for op, name, time, side, slot, values in tensors:
            shape = f"({','.join(map(str, values.shape))})"
            numbers = [f"{_STATISTICS[each](values):g}" for each in columns]
            table.writerow([op, name, 0, 0, time, side, slot, values.nbytes, "float32", shape, *numbers, ""])
