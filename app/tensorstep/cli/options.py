"""Options that several commands share."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tensorstep.wire.launch import DEFAULT_BUDGET, MAX_BUDGET, MAX_STEPS, read_dims, read_typed


class Detail(str, Enum):
    light = "light"
    full = "full"


TARGET_HELP = (
    "demo, demo:SCENARIO, a .py script, an .ipynb notebook, an .onnx model, a .tstep recording, a folder of ranks, "
    "or MindSpore's dump folder, summary, .mindir, .pb or .json pipeline."
)
Target = Annotated[str, Argument(metavar="TARGET", help=TARGET_HELP)]
Arguments = Annotated[
    list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="What follows -- goes to the script.")
]
Python = Annotated[
    str | None,
    Option(
        "--python", metavar="EXE", help="The script's interpreter: a name, a path or an environment's folder."
    ),
]
Guard = Annotated[
    bool,
    Option("--guard", help="Run a script at full speed, and replay only a step that goes wrong op by op."),
]
FromStep = Annotated[
    int,
    Option(
        "--from-step",
        min=0,
        max=MAX_STEPS,
        metavar="N",
        help="Run a script unwatched up to step N, then trace.",
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option("--ignore", metavar="KIND", help="Switch off one kind of diagnosis, or all. Repeatable."),
]
Rescue = Annotated[
    Path | None,
    Option(
        "--rescue",
        metavar="DIR",
        help="On a finding, save the last sound weights and the batch in this folder.",
    ),
]
Packages = Annotated[
    list[str] | None,
    Option(
        "--package", metavar="NAME", help="An installed package that counts as your own code. Repeatable."
    ),
]
Watch = Annotated[
    list[str] | None,
    Option("--watch", metavar="CONDITION[:PARAM=VALUE,...][@GLOB]", help="A watchpoint. Repeatable."),
]
WatchFiles = Annotated[
    list[Path] | None, Option("--watch-file", metavar="FILE", help="A TOML file of watchpoints. Repeatable.")
]
Recommended = Annotated[bool, Option("--recommended", help="Add the recommended watchpoints.")]
Steps = Annotated[
    int | None, Option("--steps", min=1, max=MAX_STEPS, metavar="N", help="Stop after N steps.")
]
Stats = Annotated[
    Detail | None, Option("--stats", help="Keep only what is needed, or every statistic of every tensor.")
]
Inputs = Annotated[
    str | None,
    Option(
        "--inputs",
        metavar="FILE",
        help="A model's inputs: .npz, .npy or a test_data_set folder. Else made up.",
    ),
]
Typed = Annotated[
    list[str] | None,
    Option("--input", metavar="NAME=VALUES", help="One input, such as input_ids=1,2,3. Repeatable."),
]
Text = Annotated[
    str | None,
    Option("--text", metavar="TEXT", help="A language model's input, for the tokenizer.json beside it."),
]
Dims = Annotated[
    list[str] | None, Option("--dim", metavar="NAME=N", help="Size of a symbolic dimension. Repeatable.")
]
Threads = Annotated[
    int | None, Option("--threads", min=1, max=1024, metavar="N", help="Threads for ONNX Runtime.")
]
Provider = Annotated[
    str | None, Option("--provider", metavar="NAME", help="ONNX Runtime's execution provider. Default: CPU.")
]
Budget = Annotated[
    int | None,
    Option(
        "--budget",
        min=0,
        max=MAX_BUDGET >> 20,
        metavar="MIB",
        help=f"MiB of tensor values to keep. Default: {DEFAULT_BUDGET >> 20}.",
    ),
]
Rank = Annotated[
    int | None, Option("--rank", min=0, metavar="N", help="Which rank of a folder of ranks to open.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Output = Annotated[Path, Option("-o", "--output", metavar="OUT", help="The file to write.")]


def parse_dims(given: list[str] | None) -> dict[str, int]:
    return read_dims(given or (), "--dim")


def typed_options(typed: list[str] | None, text: str | None) -> dict[str, Any]:
    return {"typed": read_typed(typed or (), "--input"), "text": text}


def budget_bytes(mebibytes: int | None) -> int:
    return DEFAULT_BUDGET if mebibytes is None else mebibytes << 20
