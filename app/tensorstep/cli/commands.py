"""Each command's arguments. The work is in the modules beside this one, imported only when it is needed."""

from __future__ import annotations

import io
import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from tensorstep import __version__
from tensorstep.cli import options as shared
from tensorstep.cli import tools
from tensorstep.cli.options import Detail, budget_bytes, parse_dims, typed_options
from tensorstep.cli.output import Exit, say
from tensorstep.cli.tuning import prepare_for_window
from tensorstep.drawing.look import Direction, Look, NodeStyle
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.session.interpreter import with_script_options
from tensorstep.system.files import writable_folder
from tensorstep.wire.diagnoses import checked_kinds
from tensorstep.wire.launch import Launch, command_launch, is_demo, is_script

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="A debugger for neural networks. `tensorstep [TARGET]` and `tensorstep -- COMMAND` open the window.",
)


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if arguments == ["--version"]:
        say(f"tensorstep {__version__}")
        return 0
    if not arguments or arguments[0] not in (
        "-h",
        "--help",
        *(each.name for each in app.registered_commands),
    ):
        arguments = ["open", *arguments]
    arguments, command = _split_command(arguments)
    try:
        return app(arguments, prog_name="tensorstep", standalone_mode=False, obj=command) or 0
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("No such option") and any(map(is_script, arguments)):
            message += " (the script's own options go after --)"
        say(f"tensorstep: {message}", sys.stderr)
    except TensorstepError as error:
        say(f"tensorstep: {error}", sys.stderr)
        return Exit.TARGET_FAILED if isinstance(error, TargetFailed) else Exit.BAD_INPUT
    except (typer.Abort, KeyboardInterrupt):
        return 130
    return Exit.BAD_INPUT


def _split_command(arguments: list[str]) -> tuple[list[str], list[str]]:
    """What follows `--` is a command to run if no target stands before it, and otherwise the script's arguments."""
    if arguments[0] not in ("open", "check", "compare") or "--" not in arguments:
        return arguments, []
    at = arguments.index("--")
    parser = typer.main.get_command(app).commands[arguments[0]]  # type: ignore[attr-defined]
    given = parser.make_context(arguments[0], arguments[1:at], resilient_parsing=True).params
    if arguments[0] == "compare":  # they are an export script's arguments, unless the first is plainly a B
        names_b = any(is_script(each) or each.endswith(".tstep") for each in arguments[at + 1 :][:1])
        given["target"] = given.get("b") or names_b or not is_script(given.get("a") or "")
    return (arguments, []) if given.get("target") else (arguments[:at], arguments[at + 1 :])


def _launch_of(
    target: str | None, command: list[str], python: str | None, arguments: list[str] | None, **options: Any
) -> Launch:
    """`tensorstep check -- train.py` has always meant the script, which is no command unless it can be run."""
    if command and (is_demo(command[0]) or os.path.exists(command[0])) and not shutil.which(command[0]):
        target, arguments, command = command[0], command[1:], []
    if not command:
        return with_script_options(Launch(target or "", **options), python, arguments)
    if python is not None:
        raise TensorstepError("A command names its own interpreter, so it takes no --python.")
    return command_launch(command, **options)


def _rescue_options(folder: Path | None) -> dict[str, Any]:
    return {} if folder is None else {"rescue": writable_folder(folder)}


@app.command("open")
def open_window(
    context: typer.Context,
    target: Annotated[str | None, Argument(metavar="[TARGET]", help=shared.TARGET_HELP)] = None,
    screenshot: Annotated[
        Path | None, Option(metavar="OUT.png", help="Save the window once it is drawn, and exit.")
    ] = None,
    watch: shared.Watch = None,
    watch_file: shared.WatchFiles = None,
    recommended: shared.Recommended = False,
    steps: shared.Steps = None,
    stats: shared.Stats = None,
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    budget: shared.Budget = None,
    rank: shared.Rank = None,
    python: shared.Python = None,
    package: shared.Packages = None,
    guard: shared.Guard = False,
    from_step: shared.FromStep = 0,
    rescue: shared.Rescue = None,
    ignore: shared.Ignore = None,
    arguments: shared.Arguments = None,
    from_desktop: Annotated[bool, Option("--from-desktop", hidden=True)] = False,
) -> None:
    """Open the window. This is what `tensorstep [TARGET]` does."""
    prepare_for_window()
    from tensorstep.cli.watching import Watching
    from tensorstep.cli.window import show_window

    if from_desktop:
        show_window(None, Watching(None, None, False), screenshot, steps, offered=target)
        return
    launch = None
    if target or context.obj:
        launch = _launch_of(
            target, context.obj, python, arguments, inputs=inputs, dims=parse_dims(dim), threads=threads,
            full_stats=stats is not Detail.light, budget=budget_bytes(budget), rank=rank, provider=provider,
            packages=package or [], guard=guard, from_step=from_step, ignore=checked_kinds(ignore or ()),
            **_rescue_options(rescue), **typed_options(typed, text),
        )  # fmt: skip
    elif python is not None:
        raise TensorstepError("--python needs a script to run.")
    show_window(launch, Watching(watch, watch_file, recommended), screenshot, steps)


@app.command("check")
def check(
    context: typer.Context,
    target: Annotated[str | None, Argument(metavar="[TARGET]", help=shared.TARGET_HELP)] = None,
    watch: shared.Watch = None,
    watch_file: shared.WatchFiles = None,
    recommended: shared.Recommended = False,
    steps: shared.Steps = None,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Run on after a finding, and report all.")
    ] = False,
    stats: shared.Stats = None,
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    record: Annotated[Path | None, Option(metavar="OUT.tstep", help="Write a recording of the run.")] = None,
    budget: shared.Budget = None,
    json: shared.Json = False,
    absorbed: Annotated[
        bool, Option("--absorbed", help="Also list the NaN and Inf that did no harm.")
    ] = False,
    strict: Annotated[
        bool, Option("--strict", help="Count a diagnosis as a finding, and exit with 1.")
    ] = False,
    rank: shared.Rank = None,
    python: shared.Python = None,
    package: shared.Packages = None,
    guard: shared.Guard = False,
    from_step: shared.FromStep = 0,
    rescue: shared.Rescue = None,
    ignore: shared.Ignore = None,
    arguments: shared.Arguments = None,
) -> int:
    """Run to the end or to the first finding, and report it. With no TARGET, what follows -- is any command."""
    from tensorstep.cli.check import run_check
    from tensorstep.cli.watching import Watching

    recording = record is not None
    full = recording if stats is None else stats is Detail.full
    if not (target or context.obj):
        raise TensorstepError("Missing argument 'TARGET': name one, or put a command after --.")
    launch = _launch_of(
        target, context.obj, python, arguments, inputs=inputs, dims=parse_dims(dim), threads=threads,
        full_stats=full, budget=budget_bytes(budget), keep_recent=recording and full, rank=rank, provider=provider,
        packages=package or [], guard=guard, from_step=from_step, ignore=checked_kinds(ignore or ()), strict=strict,
        **_rescue_options(rescue), **typed_options(typed, text),
    )  # fmt: skip
    return run_check(
        launch, Watching(watch, watch_file, recommended), steps, keep_going, json, record, absorbed
    )


@app.command("attach")
def attach(
    target: Annotated[str, Argument(metavar="SCRIPT", help="The job's script.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="As File > Attach shows it.")],
    stats: shared.Stats = None,
    python: shared.Python = None,
    guard: shared.Guard = False,
    from_step: shared.FromStep = 0,
    rescue: shared.Rescue = None,
    ignore: shared.Ignore = None,
    arguments: shared.Arguments = None,
) -> int:
    """Run a job under a window that waits for it. The secret comes from TENSORSTEP_SECRET."""
    from tensorstep.cli.attach import run_attached

    launch = Launch(
        target,
        full_stats=stats is not Detail.light,
        guard=guard,
        from_step=from_step,
        ignore=checked_kinds(ignore or ()),
        **_rescue_options(rescue),
    )
    return run_attached(with_script_options(launch, python, arguments), port)


@app.command("info")
def info(
    target: shared.Target,
    json: shared.Json = False,
    rank: shared.Rank = None,
    python: shared.Python = None,
    arguments: shared.Arguments = None,
) -> None:
    """Graphs, op counts, inputs and outputs, and the data pipeline."""
    from tensorstep.cli.info import show_info

    show_info(
        with_script_options(
            Launch(target, full_stats=False, keep_recent=False, rank=rank), python, arguments
        ),
        json,
    )


@app.command("tensor")
def tensor(
    target: shared.Target,
    name: Annotated[str, Argument(metavar="NAME", help="The tensor's own name, or NODE:SLOT.")],
    output: shared.Output,
    step: Annotated[int, Option(min=0, max=shared.MAX_STEPS - 1, metavar="N", help="Counted from 0.")] = 0,
    inputs: shared.Inputs = None,
    typed: shared.Typed = None,
    text: shared.Text = None,
    dim: shared.Dims = None,
    threads: shared.Threads = None,
    provider: shared.Provider = None,
    json: shared.Json = False,
    rank: shared.Rank = None,
    python: shared.Python = None,
    arguments: shared.Arguments = None,
) -> None:
    """Save one tensor as .npy."""
    from tensorstep.cli.tensor import save_tensor

    launch = Launch(
        target,
        inputs,
        parse_dims(dim),
        threads,
        full_stats=False,
        keep_recent=False,
        rank=rank,
        provider=provider,
        **typed_options(typed, text),
    )
    save_tensor(with_script_options(launch, python, arguments), name, step, output, json)


@app.command("export")
def export(
    target: shared.Target,
    output: shared.Output,
    expand: Annotated[str | None, Option(metavar="N|all", help="How many levels of scopes to open.")] = None,
    style: Annotated[NodeStyle, Option(help="Ops as boxes, or as tables with their ports.")] = "compact",
    view: Annotated[
        Literal["graph", "pipeline"] | None, Option(help="The graph, or the data pipeline.")
    ] = None,
    direction: Annotated[Direction, Option(help="Which way the data flows.")] = "down",
    full: Annotated[bool, Option("--full", help="Show constants and plumbing too.")] = False,
    python: shared.Python = None,
    arguments: shared.Arguments = None,
) -> None:
    """Draw the graph or the data pipeline to an .svg, .png or .dot file."""
    from tensorstep.cli.export import export_picture

    launch = with_script_options(Launch(target, full_stats=False, keep_recent=False), python, arguments)
    export_picture(launch, output, expand, Look(full, style, direction), view)


for _tool in (tools.compare, tools.repair, tools.extract, tools.fuse):
    app.command(_tool.__name__)(_tool)


@app.command("install-desktop")
def install_desktop(undo: Annotated[bool, Option("--undo", help="Remove them again.")] = False) -> None:
    """Add a menu entry, and open .onnx, .mindir and .tstep files on double-click."""
    from tensorstep.cli.install_desktop import run_install_desktop

    run_install_desktop(undo)
