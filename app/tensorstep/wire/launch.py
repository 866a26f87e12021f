"""What a session tells a target to open, and what the target answers about itself."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from tensorstep.errors import TensorstepError

MAX_STEPS = 2**31 - 1
DEFAULT_BUDGET, MAX_BUDGET = 128 << 20, 1 << 40

DEMO_SCENARIOS = {
    "healthy": ("Healthy", "A small convolutional net learns to tell shapes apart."),
    "nan": ("NaN loss", "A few steps in, the loss turns NaN."),
    "exploding": ("Exploding gradients", "The weights blow up until they overflow."),
    "vanishing": ("Vanishing gradients", "The early layers stop learning."),
    "dead-relu": ("Dead ReLU", "One layer puts out nothing but zeros."),
    "frozen-weight": ("Frozen weight", "One weight never gets an update."),
}

GRACE_VARIABLE = "TENSORSTEP_GRACE"
_SECONDS_OF_GRACE = 30.0

_Record = TypeVar("_Record", bound="Record")


class Name(str, Enum):
    """An enum that is sent and stored as its text. Python 3.10 has no StrEnum."""

    def __str__(self) -> str:
        return str(self.value)


class Capability(Name):
    """What only some targets can be asked for."""

    SET_INPUTS = "set_inputs"
    TAKE_TEXT = "take_text"
    COMPARE_MODELS = "compare_models"
    EXAMINE = "examine"
    EXTRACT = "extract"
    PLAN_FUSION = "plan_fusion"
    FULL_SPEED = "full_speed"
    FULL_SPEED_BY_DEFAULT = "full_speed_by_default"
    RESCUE = "rescue"
    CONSOLE = "console"
    EDIT_TENSORS = "edit_tensors"


@dataclass(frozen=True)
class Record:
    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls: type[_Record], data: dict[str, Any]) -> _Record:
        """Missing keys take their defaults and unknown ones are passed over, so versions can differ."""
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.name in data})


@dataclass(frozen=True)
class Launch(Record):
    """What to open and how. A session sends it to its target, and a recording stores it."""

    target: str = "demo"
    inputs: str | None = None
    dims: dict[str, int] = field(default_factory=dict)
    threads: int | None = None
    full_stats: bool = True
    budget: int = DEFAULT_BUDGET
    """Bytes of tensor values to keep."""
    keep_recent: bool = True
    """Whether to keep the latest values, besides those of hits and origins."""
    python: str | None = None
    """The interpreter for a script."""
    arguments: list[str] = field(default_factory=list)
    """The script's own."""
    folder: str | None = None
    """The script's working folder, if not the present one."""
    rank: int | None = None
    """Which rank of a job this is, or which to open of a target that has several."""
    ranks: int = 1
    job: str = ""
    """The same for all ranks of one job."""
    provider: str | None = None
    """ONNX Runtime's execution provider, if not the CPU's."""
    command: list[str] = field(default_factory=list)
    """A command whose Python processes are watched. `target` is then only its text."""
    variables: dict[str, str] = field(default_factory=dict)
    """Added to the command's environment. They may be secret, so no recording has them."""
    packages: list[str] = field(default_factory=list)
    """Installed packages that count as the user's own code."""
    in_process: bool = False
    """The code is running already in the agent's process, so there is nothing to start."""
    independent: bool = False
    """This rank is in no process group, so its weights need not agree with those of the others."""
    guard: bool = False
    """Run at full speed, and trace only a step that goes wrong."""
    trace: bool = False
    """The user has switched full speed off, which matters for a target that would choose it."""
    from_step: int = 0
    """Trace from this step on. Those before it are guarded with `guard`, and otherwise not watched at all."""
    rescue: str | None = None
    """The folder in which a finding saves the last sound weights, as a full path."""
    ignore: list[str] = field(default_factory=list)
    """The kinds of diagnosis that are switched off."""
    strict: bool = False
    """A diagnosis counts as a finding."""
    breakpoints: list[list[Any]] | None = None
    """Each a file, a line and a condition. None if nobody is there to be paused for, as under `check`."""

    typed: dict[str, str] = field(default_factory=dict)
    """By name, the inputs of a model that the user typed."""
    text: str | None = None
    """For the tokenizer beside a model."""
    exports: bool = False
    """The script is run for its ONNX exports, and pauses after each."""

    @property
    def is_users_code(self) -> bool:
        return bool(self.command) or is_script(self.target)

    @property
    def has_inputs(self) -> bool:
        """The user has said something about a model's."""
        return bool(self.inputs or self.dims or self.typed or self.text)

    @property
    def name(self) -> str:
        """For a title: a command without its program's folder, or a file's name."""
        if self.command:
            return re.sub(r"^[^\s'\"]*/", "", self.target)
        return os.path.basename(self.target.rstrip("/"))

    @property
    def stem(self) -> str:
        """To name files after."""
        return "run" if self.command else Path(self.target).stem

    @property
    def identity(self) -> str:
        """The same whenever this target is opened, from whichever folder."""
        if self.command:
            return f"{os.path.abspath(self.folder or '')}$ {self.target}"
        return self.target if is_demo(self.target) else os.path.abspath(self.target)


@dataclass(frozen=True)
class RunRequest(Record):
    """How far to run. The run pauses at the first of these that it meets, or when something is found."""

    steps: int | None = None
    ops: int = 0
    node: int | str | None = None
    """A node that the graph may not have yet is given by the name of its tensor."""
    keep_going: bool = False
    """Do not pause for hits and origins."""
    climb: int | None = None
    """Only an op this many calls further out counts: 0 steps over bodies and functions, and 1 out of the present one."""
    to_step: int | None = None
    """One of `TargetInfo.stored_steps`: those before it are jumped over, and it is run to its end."""
    line: str = ""
    """Pause at the user's next line: `into` any function, `over` calls, or `out` of the present function."""


@dataclass(frozen=True)
class TargetInfo(Record):
    """The window asks these, and never which framework it is."""

    format: str = ""
    device: str = ""
    steps: int | None = None
    """The run's own length, where it has one that is known."""
    default_steps: int | None = None
    """Where `check` stops a target that could go on for ever."""
    single_shot: bool = False
    """Each step is the whole job, such as one inference, so Continue ends with the step."""
    capabilities: list[str] = field(default_factory=list)
    grows: bool = False
    """The graph is learnt as it runs, so it has no nodes before the first step."""
    symbols: dict[str, int] = field(default_factory=dict)
    """Symbolic dimensions of the inputs, with the size that each gets unless the user sets it."""
    cannot_run: str = ""
    """Why this target can only be looked at."""
    notes: list[str] = field(default_factory=list)
    """What was found damaged or missing while it was opened."""
    pipeline: dict[str, Any] | None = None
    """The last stage: `type`, `settings`, `operations` (each `type`, `settings`) and `inputs` (stages)."""
    stored_steps: list[int] = field(default_factory=list)
    """The steps of a run that lies in files. It can jump to any, and has every value without running."""
    graph_steps: list[list[int]] = field(default_factory=list)
    """For each graph, the steps in which it ran, where that is known beforehand."""
    runs_user_code: bool = False
    """It is ended by an exception and not killed, and is sent the signals that Tensorstep gets."""
    trains: bool = False
    """The script has called a model or computed a gradient, which a launcher or a helper process does not."""
    rank: int | None = None
    """The rank that it has in its process group, or from its launcher."""
    ranks: int = 1
    in_process_group: bool = False
    untraced: list[list[int]] = field(default_factory=list)
    """The first and last step of each stretch that was not traced op by op. The last may have only its first."""
    replayed: list[int] = field(default_factory=list)
    """The steps among those that were then run again op by op."""
    sharded: bool = False
    """Its ranks hold different parts of the weights, so they need not agree."""
    edited: list[int] = field(default_factory=list)
    """The steps in which the user changed a value."""
    properties: dict[str, Any] = field(default_factory=dict)
    """What a model's file says of itself, as `info --json` gives it."""
    doing: str = ""
    """Long work that the run is waiting for, with how far it is."""
    decoded: str = ""
    """The end of what a language model has written so far."""
    first_batches: list[int | None] = field(default_factory=list)
    """Fingerprints of what a data-parallel rank first trained on, and below, the frame of that call."""
    first_batch_line: list[Any] | None = None

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    @property
    def at_full_speed(self) -> bool:
        return bool(self.untraced) and len(self.untraced[-1]) == 1

    def is_traced(self, step: int) -> bool:
        return step in self.replayed or not any(
            first <= step <= (last[0] if last else step) for first, *last in self.untraced
        )

    def traced_spans(self, last_step: int) -> list[tuple[int, int]]:
        """The first and last step of each."""
        firsts = [0, *(span[1] + 1 for span in self.untraced if span[1:])]
        lasts = [*(span[0] - 1 for span in self.untraced), last_step]
        spans = [*zip(firsts, lasts), *((step, step) for step in self.replayed)]
        return sorted(span for span in spans if span[0] <= span[1])

    def lacks_step(self, step: int) -> str:
        """A sentence if the run lies in files, and this step is not among them."""
        if not self.stored_steps or step in self.stored_steps:
            return ""
        return f"The dump has no step {step:,}: it has {steps_text(self.stored_steps)}."


def steps_text(steps: Iterable[int]) -> str:
    """Rising numbers, such as 0–2, 5."""
    spans = [[step for _, step in span] for _, span in groupby(enumerate(steps), lambda at: at[1] - at[0])]
    texts = [f"{span[0]}–{span[-1]}" if span[1:] else str(span[0]) for span in spans]
    return ", ".join(texts if len(texts) < 13 else [*texts[:10], "…", texts[-1]])


def grace_period() -> float:
    """How many seconds the user's code gets to clean up before it is killed."""
    text = os.environ.get(GRACE_VARIABLE, "").strip()
    return float(text) if text.replace(".", "", 1).isdecimal() else _SECONDS_OF_GRACE


def command_launch(command: Sequence[str], **options: Any) -> Launch:
    return Launch(shlex.join(command), command=list(command), **options)


def is_demo(target: str) -> bool:
    return target == "demo" or target.startswith("demo:")


def is_script(target: str) -> bool:
    return target.lower().endswith(".py") or is_notebook(target)


def is_notebook(target: str) -> bool:
    return target.lower().endswith(".ipynb")


def provider_text(provider: str | None) -> str:
    return (provider or "CPU").removesuffix("ExecutionProvider")


def read_typed(pairs: Iterable[str], typed_in: str) -> dict[str, str]:
    typed = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise TensorstepError(f"{typed_in} takes NAME=VALUES, such as input_ids=1,2,3, not '{pair:.60}'.")
        typed[name] = value
    return typed


def read_dims(pairs: Iterable[str], typed_in: str) -> dict[str, int]:
    dims = {}
    for pair in pairs:
        name, _, size = (part.strip() for part in pair.rpartition("="))
        if not name or not size.isdecimal() or len(size) > 18:
            raise TensorstepError(f"{typed_in} takes NAME=N with a whole number N, not '{pair}'.")
        dims[name] = int(size)
    return dims
