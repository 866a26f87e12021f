"""The arguments of the commands that compare, repair, cut up and fuse models."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tensorstep.cli import options as shared
from tensorstep.cli.options import parse_dims, typed_options
from tensorstep.session.interpreter import with_script_options
from tensorstep.wire.launch import Launch, is_script


def compare(
    context: Context,
    a: Annotated[
        str, Argument(metavar="A", help="The model, recording, script or demo that is taken to be right.")
    ],
    b: Annotated[
        str | None,
        Argument(
            metavar="[B]",
            help="The other. Without it, what a script exports, or a model as the runtime optimises it.",
        ),
    ] = None,
    rtol: Annotated[float | None, Option(metavar="X", help="Relative tolerance. Default: by dtype.")] = None,
    atol: Annotated[float | None, Option(metavar="X", help="Absolute tolerance. Default: by dtype.")] = None,
    level: Annotated[
        str, Option(metavar="basic|extended|all", help="How far to optimise A, if there is no B.")
    ] = "all",
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    steps: shared.Steps = None,
    json: shared.Json = False,
    python: shared.Python = None,
    arguments: shared.Arguments = None,
) -> int:
    """Find where two models, two runs, or a PyTorch model and its export part."""
    from tensorstep.analysis.compare.comparer import Request
    from tensorstep.cli.compare import run_compare

    launch = Launch(
        b if b and is_script(b) else a,
        inputs,
        parse_dims(dim),
        threads,
        provider=provider,
        **typed_options(typed, text),
    )
    launch = replace(with_script_options(launch, python, arguments or context.obj), target=a)
    return run_compare(Request(launch, b, level, rtol, atol, steps), json)


def repair(
    a: Annotated[str, Argument(metavar="A", help="The original .onnx model.")],
    b: Annotated[str, Argument(metavar="B", help="Its float16 or int8 version.")],
    output: shared.Output,
    max_error: Annotated[
        float,
        Option("--max-error", metavar="E", help="How far an output may be from A's, as a share of its norm."),
    ] = 0.01,
    inputs: Annotated[
        list[str] | None,
        Option("--inputs", metavar="FILE", help="Inputs to measure on. Repeatable. Else made up."),
    ] = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    json: shared.Json = False,
) -> int:
    """Put the fewest ops of B back to A's precision."""
    from tensorstep.cli.repair import run_repair

    launch = Launch(a, None, parse_dims(dim), threads, provider=provider, **typed_options(typed, text))
    return run_repair(launch, b, inputs or [], output, max_error, json)


def extract(
    model: Annotated[str, Argument(metavar="MODEL", help="An .onnx model.")],
    output: shared.Output,
    nodes: Annotated[list[str] | None, Argument(metavar="NODE...", help="Names, paths or scopes.")] = None,
    origin: Annotated[bool, Option("--origin", help="Take the op of the run's first finding.")] = False,
    step: Annotated[int, Option(min=0, max=shared.MAX_STEPS - 1, metavar="N", help="Counted from 0.")] = 0,
    in_pass: Annotated[
        int | None,
        Option(
            "--in-pass",
            min=0,
            metavar="N",
            help="For ops in a body or function. Counted from 0, as in reports.",
        ),
    ] = None,
    pass_from_1: Annotated[
        int | None, Option("--pass", min=1, metavar="N", help="The same, counted from 1.")
    ] = None,
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    json: shared.Json = False,
) -> None:
    """Save some nodes as a model, with their real inputs and outputs."""
    from tensorstep.analysis.extract import Request
    from tensorstep.cli.extract import run_extract

    launch = Launch(model, inputs, parse_dims(dim), threads, provider=provider, **typed_options(typed, text))
    run_extract(
        Request(launch, output, nodes or (), origin, step, pass_from_1 - 1 if pass_from_1 else in_pass), json
    )


def fuse(
    model: Annotated[str, Argument(metavar="MODEL", help="An .onnx model.")],
    beam: Annotated[int, Option(min=1, max=256, metavar="K", help="How many plans the search keeps.")] = 4,
    calibrate: Annotated[bool, Option("--calibrate", help="First time more of this model's groups.")] = False,
    seconds: Annotated[
        float | None, Option(min=0.1, max=86_400, metavar="N", help="The calibration's budget. Default: 60.")
    ] = None,
    libsvm: Annotated[Path | None, Option(metavar="OUT", help="Write features and measured times.")] = None,
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    json: shared.Json = False,
) -> None:
    """Find the groups of ops worth fusing, and measure the gain."""
    from tensorstep.analysis.fusion.planner import FULL_SECONDS
    from tensorstep.cli.fuse import run_fuse

    launch = Launch(model, inputs, parse_dims(dim), threads, provider=provider, **typed_options(typed, text))
    run_fuse(launch, beam, seconds or (FULL_SECONDS if calibrate else None), libsvm, json)
