"""What the random user has on disk: targets of every kind, and the other files that dialogs ask for."""

import shutil
from pathlib import Path

import mindspore_dumps
import mindspore_views
import onnx_models
import pipeline_files
from support import run
from tensorstep.recording.rank_files import rank_file
from tensorstep.session.session import Session
from tensorstep.session.watchpoint_file import save_watchpoints
from tensorstep.watch.recommended import recommended
from tensorstep.wire.launch import DEMO_SCENARIOS, Launch

SCRIPT = """\
import itertools
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = torch.utils.data.DataLoader(torch.randn(12, 4), batch_size=4)
for step, x in enumerate(itertools.cycle(batches)):
    y = model(x)
    if step == 2:
        y = {third_step}
    y.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    print("step", step)
"""
THIRD_STEPS = {"endless": "y.tanh()", "nan": "(y - y) / 0", "raises": "y @ torch.ones(5, 7)"}
ODD_TENSORS = """odd (float[batch, 2, 3, 4] x) => (bool[?, ?, ?, ?] above, float[0] none, string[] words) {
    [total] total = ReduceSum<keepdims = 0>(x)
    [above] above = Greater(x, total)
    [where] places = NonZero(above)
    [none] none = Constant<value = float[0] {}>()
    [pieces] pieces = SplitToSequence(x)
    [words] words = Cast<to = 8>(places)
}"""


class Files:
    def __init__(self, folder):
        self.output = folder / "output"
        self.output.mkdir()
        plain = [onnx_models.mlp, onnx_models.root_of_negatives, onnx_models.half_overflow]
        models = [make(folder) for make in plain] + [onnx_models.build(folder, ODD_TENSORS, name="odd.onnx")]
        loop = onnx_models.countdown(folder)
        mindspore_dumps.dump(folder / "dump", steps=6, nan_at=4, evals=(2,), only_steps=[0, 2, 3, 4])
        mindspore_dumps.dump(folder / "statistics", nan_at=1, columns=mindspore_dumps.COUNTED)
        mindspore_dumps.dump(folder / "dumped ranks", ranks=2, bad_rank=1, nan_at=1)
        mindspore_views.summary_folder(folder / "summary")
        (folder / "ranks").mkdir()
        for rank in range(2):
            _record(Launch(str(folder / "dumped ranks"), rank=rank), rank_file(folder / "ranks", rank))
        _record(Launch("demo:nan"), folder / "demo.tstep", watchpoints=folder / "watchpoints.toml")
        shutil.copy(rank_file(folder / "ranks", 0), folder / "dump.tstep")
        for name, line in THIRD_STEPS.items():
            (folder / f"{name}.py").write_text(SCRIPT.format(third_step=line))
        kinds = {
            "demo": [f"demo:{name}" for name in DEMO_SCENARIOS],
            "model": models,
            "control flow": [loop],
            "failing model": [onnx_models.bad_reshape(folder)],
            "script": [folder / f"{name}.py" for name in THIRD_STEPS],
            "recording": [folder / "demo.tstep", folder / "dump.tstep"],
            "ranks": [folder / "ranks", folder / "dumped ranks"],
            "dump": [folder / "dump", folder / "statistics"],
            "graph": [mindspore_views.written(folder / "net.mindir", mindspore_views.mindir())],
            "pipeline": [pipeline_files.write(folder), folder / "summary"],
        }
        self.targets = {kind: [str(each) for each in paths] for kind, paths in kinds.items()}
        self.others = [
            str(folder / "watchpoints.toml"),
            onnx_models.save_inputs(folder, x=onnx_models.normal(4, 8)),
            str(mindspore_views.written(folder / "damaged.onnx", b"\x08\xff no model")),
        ]

    def existing(self):
        """All that is there now, with what the user has saved."""
        fixed = [each for paths in self.targets.values() for each in paths if not each.startswith("demo:")]
        return [*map(Path, fixed + self.others), *sorted(self.output.iterdir())]


def _record(launch, path, watchpoints=None):
    with Session(launch) as session:
        run(session)
        session.save(path)
        if watchpoints:
            save_watchpoints(recommended(session.program), watchpoints)
