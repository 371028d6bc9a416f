"""What every worker but the leader does: run each loop that the leader announces."""

import os
import sys
import threading
import traceback
from pathlib import Path

from covey.errors import CoveyError
from covey.runs.loop import Job, Loop
from covey.runs.workers import ERROR, Workers, join_locally


def follow(workers: Workers) -> bytes:
    """Returns the policy file, which the leader announces last."""
    while isinstance(job := workers.broadcast(), Job):
        Loop(job, workers).run()
    return job


def _exit_with_the_leader() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    threading.Thread(target=_exit_with_the_leader, daemon=True).start()
    (folder / str(rank)).touch()
    try:
        follow(join_locally(folder, rank, size))
    except KeyboardInterrupt:  # the leader says where the run stopped
        pass
    except Exception as error:
        if "gloo" not in str(error):  # else another worker failed first
            (folder / ERROR).write_text(
                str(error) if isinstance(error, CoveyError) else traceback.format_exc()
            )
    os._exit(1)  # at once, so that the leader is not left waiting
