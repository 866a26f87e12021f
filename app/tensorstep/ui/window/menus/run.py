"""The Run menu."""

from __future__ import annotations

from functools import partial

from tensorstep.session.state import Command, State
from tensorstep.ui.run.rescue_command import can_rescue
from tensorstep.ui.run.run_controls import RunControls
from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.actions import Entry
from tensorstep.ui.window.file_commands import FileCommands
from tensorstep.wire.launch import Capability

_LINE_MOVES = (
    ("over", "Step &over this line", "F8"),
    ("into", "Step &into this line", "Ctrl+F8"),
    ("out", "Step o&ut of this function", "Shift+F8"),
)


def entries(context: Context, run: RunControls, files: FileCommands) -> list[Entry]:
    session_model, cursor = context.session_model, context.cursor
    navigation, scripts = run.navigation, files.scripts

    def can_run() -> bool:
        return session_model.can(Command.RUN)

    def can_step_lines() -> bool:
        return can_run() and session_model.offers(Capability.CONSOLE)

    def can_run_to() -> bool:
        return can_run() and cursor.node is not None and cursor.node.kind != "constant"

    def can_terminate() -> bool:
        return (
            session_model.can(Command.TERMINATE)
            and session_model.session is not None
            and not session_model.session.info.cannot_run
        )

    def can_step_over() -> bool:
        graphs = session_model.session.program.graphs if session_model.session else ()
        return can_run() and any(graph.kind != "main" for graph in graphs)

    def can_step_out() -> bool:
        session, current = session_model.session, session_model.status.current
        if session is None or current is None:
            return False
        return can_run() and session.program.graphs[session.program.nodes[current].graph].kind != "main"

    def takes_inputs() -> bool:
        has_failed = session_model.status.state is State.FAILED and session_model.can(Command.ASK)
        return (can_run() or has_failed) and session_model.offers(Capability.SET_INPUTS)

    return [
        Entry("continue", "&Continue", run.resume, can_run, "F5", "continue", "current"),
        Entry("pause", "Paus&e", run.pause, lambda: session_model.can(Command.PAUSE), "F6", "pause", "accent"),
        Entry("full speed", "Full spee&d", session_model.toggle_full_speed,
              lambda: session_model.offers(Capability.FULL_SPEED), "F7", "full-speed", "accent",
              checked=lambda: session_model.wants_full_speed),
        Entry("step", "&Step", run.step, can_run, "F10", "step", "accent", starts_group=True),
        Entry("next op", "&Next op", run.next_op, lambda: can_run() or navigation.can_walk, "F11", "next-op", "accent"),
        Entry("step over", "Step o&ver bodies and calls", run.step_over, can_step_over, "Ctrl+F11"),
        Entry("step out", "Step o&ut of this body", run.step_out, can_step_out, "Ctrl+Shift+F11"),
        *(Entry(f"line {move}", text, partial(run.step_line, move), can_step_lines, key, f"line-{move}", "accent",
                submenu="Step b&y line") for move, text, key in _LINE_MOVES),
        Entry("run to", "Run to selected n&ode", run.run_to_selected, can_run_to, "Ctrl+F10", "run-to", "accent"),
        Entry("go to current", "&Go to current node", run.go_to_current,
              lambda: session_model.status.current is not None, "Ctrl+G", "locate"),
        Entry("step back", "Step &back", lambda: navigation.by_steps(-1), lambda: cursor.step > 0,
              "Shift+F10", "step-back", "accent", starts_group=True),
        Entry("step forward", "Step &forward", lambda: navigation.by_steps(1), lambda: cursor.step < navigation.last_step,
              "Ctrl+Shift+F10", "right"),
        Entry("previous op", "Previous o&p", lambda: navigation.by_ops(-1), lambda: navigation.can_walk,
              "Shift+F11", "previous-op", "accent"),
        Entry("latest step", "Go to &latest step", navigation.to_latest, lambda: navigation.in_past, "Ctrl+L", "latest"),
        Entry("inputs", "&Inputs…", run.choose_inputs, takes_inputs, "Ctrl+I", starts_group=True),
        Entry("launch", "Interpreter and &arguments…", scripts.relaunch, lambda: scripts.can_relaunch),
        Entry("rescue", "Save rescue of the &weights…", run.rescue.ask, lambda: can_rescue(session_model.session)),
        Entry("restart", "&Restart", files.restart, lambda: session_model.can(Command.RESTART),
              "Ctrl+Shift+F5", "restart"),
        Entry("terminate", "&Terminate", run.terminate, can_terminate,
              "Shift+F5", "stop", "origin"),
    ]  # fmt: skip
