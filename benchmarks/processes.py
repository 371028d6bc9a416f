"""Runs a whole command, and measures it."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Bench


def run_command(bench: Bench, line: str, cores: int | None = None) -> dict[str, float]:
    """`line` is a `covey` command, or else Python that follows `import covey`.

    A child's peak memory starts from this process's own, so the suite itself loads nothing large.
    """
    program, *words = (
        shlex.split(line) if line.startswith("covey ") else ["python", "-c", f"import covey; {line}"]
    )
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        command = [Path(sys.executable).with_name(program), *words]
        if cores:
            command[:0] = "taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
        process = subprocess.Popen(command, cwd=bench.scratch, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{line} failed:\n{log.read()[-3000:]}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "peak_mb": peak_mb}
