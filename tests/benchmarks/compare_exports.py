"""`compare export.py` against the script alone, on real models, and its growth with the number of layers."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import report

SCRIPT = """
import sys, torch, transformers as t
name, dynamo, layers = sys.argv[1], sys.argv[2] == "dynamo", int(sys.argv[3])
ids = torch.randint(1000, (2, 16))
inputs, axes = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}, {0: "batch", 1: "length"}
if name == "BERT":
    inner = t.BertModel(t.BertConfig())
elif name == "narrow":
    inner = t.BertModel(t.BertConfig(hidden_size=64, num_attention_heads=2, intermediate_size=128, num_hidden_layers=layers))
elif name == "GPT-2":
    inner = t.GPT2LMHeadModel(t.GPT2Config(use_cache=False))
else:
    inner = t.ResNetForImageClassification(t.ResNetConfig())
    inputs, axes = {"pixel_values": torch.rand(2, 3, 224, 224)}, {0: "batch"}

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = inner

    def forward(self, values):
        return self.inner(**dict(zip(inputs, values)))[0]

shapes = {"dynamic_shapes": ([axes] * len(inputs),)} if dynamo else {"dynamic_axes": dict.fromkeys(inputs, axes)}
torch.onnx.export(Model().eval(), ([*inputs.values()],), "model.onnx", input_names=[*inputs], dynamo=dynamo, **shapes)
"""


def seconds(folder, *command):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "export.py").write_text(SCRIPT)
        compare = ["-m", "tensorstep", "compare", "export.py", "--"]
        for name in sys.argv[1:] or ("BERT", "GPT-2", "ResNet-50"):
            for exporter in ("traced", "dynamo"):
                arguments = name, exporter, "0"
                plain, compared = (seconds(folder, *each, *arguments) for each in (["export.py"], compare))
                report(f"{name}, {exporter}", compared, plain, "s", 3)
        few, many = (seconds(folder, *compare, "narrow", "traced", layers) for layers in ("4", "40"))
        report("40 layers against 4", many, few, "s", 15)


if __name__ == "__main__":
    main()
