"""Time one script under several ways of watching it, each in a process of its own.

The processes take turns, a few steps at a time, so that other load on the machine meets them all alike. A ratio is the
median over the turns, in CPU time, and includes what the `check` command's own process spends meanwhile.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil

WARM_UP_STEPS = 16
"""The first steps cost more: the graph is built, and the diagnoses judge its structure."""


def serve(step, port):
    """In the script that is measured. It runs as many steps as each line asks for, and answers with its CPU time."""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rw") as lines:
        for line in lines:
            for _ in range(int(line)):
                step()
            print(json.dumps([os.getpid(), time.process_time()]), file=lines, flush=True)


class Trainer:
    """A running script, which waits for its turn."""

    def __init__(self, command, lines):
        self._command, self._lines, self._clock = psutil.Process(command.pid), lines, 0.0
        self.script = None
        self.seconds_outside = 0.0
        """What the command's own process spent during the turns. It is counted in ticks, too coarse for one turn."""

    def turn(self, steps):
        """Seconds of CPU time per step. They include what the script's other threads did since the last turn."""
        outside = sum(self._command.cpu_times()[:2])
        print(steps, file=self._lines, flush=True)
        before, (pid, self._clock) = self._clock, json.loads(self._lines.readline())
        self.script = self.script or psutil.Process(pid)
        if self.script != self._command:
            self.seconds_outside += sum(self._command.cpu_times()[:2]) - outside
        return (self._clock - before) / steps


@contextmanager
def started(script, arguments, flags, python=sys.executable):
    """`flags` are those of `check`, and None runs it plainly. The script's last argument is the port for `serve`."""
    check = [sys.executable, "-m", "tensorstep", "check", "--python", python]
    through = [python, script] if flags is None else [*check, *flags, script, "--"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        words = [*through, *arguments, str(server.getsockname()[1])]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment) as command:
            server.settimeout(300)
            with server.accept()[0] as connection, connection.makefile("rw") as lines:
                yield Trainer(command, lines)
    if command.returncode:
        raise SystemExit(f"{' '.join(words)} ended with status {command.returncode}.")


def ratios(starters, steps, turns):
    """For each way but "plain", its label, its milliseconds for a step, and those of the plain way."""
    with ExitStack() as stack:
        trainers = {way: stack.enter_context(starter) for way, starter in starters.items()}
        for trainer in trainers.values():
            trainer.turn(WARM_UP_STEPS)
            trainer.seconds_outside = 0.0
        times = {way: [] for way in trainers}
        for turn in range(turns):
            for way in reversed(trainers) if turn % 2 else trainers:
                times[way].append(trainers[way].turn(steps))
    plain, found = 1000 * statistics.median(times["plain"]), {}
    for way in [each for each in trainers if each != "plain"]:
        outside = trainers[way].seconds_outside / (turns * steps)
        each_turn = [(own + outside) / base for own, base in zip(times[way], times["plain"])]
        low, median, high = statistics.quantiles(each_turn, n=4)
        found[way] = f"{way} (quartiles {low:.2f} to {high:.2f})", median * plain, plain
    return found
