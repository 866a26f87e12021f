"""Start the ranks of a job on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

JOB = Path(__file__).with_name("job.py")
GUILTY_LINE = next(
    number for number, line in enumerate(JOB.read_text().splitlines(), 1) if "# guilty" in line
)
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@contextmanager
def ranks(*arguments, count=2, **variables):
    """As torchrun would, without the seconds that it takes to start."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": str(count)}
    started = [
        subprocess.Popen(
            [sys.executable, "-m", "tensorstep", *map(str, arguments)],
            env={**os.environ, **ENVIRONMENT, **job, "RANK": str(rank), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(count)
    ]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.communicate()
