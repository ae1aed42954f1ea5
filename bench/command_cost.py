"""The time and the peak memory that one command takes."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

# A child's peak memory starts at its parent's, and a process's account of its children includes
# those from before an exec. So each command is started from a small process of its own.
LAUNCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
seconds = time.perf_counter() - began
used = resource.getrusage(resource.RUSAGE_CHILDREN)
cost = {
    "seconds": seconds,
    "cpu_seconds": used.ru_utime + used.ru_stime,
    "peak_mb": used.ru_maxrss * 1024 / 1e6,
    "stdout": done.stdout,
}
json.dump(cost, sys.stdout)
sys.exit(done.returncode)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str
    stderr: str


def cost_of(*command: object, env: Mapping[str, str] | None = None) -> Cost:
    """Runs the command, and ends the benchmark with the command's message if it fails."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)],
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr or f"{command[0]} failed without a message")
    return Cost(**json.loads(done.stdout), stderr=done.stderr)
