"""A user's task for the sweep tests. Once its run has a checkpoint, it waits for the gate to open."""

import json
import os
import time
from pathlib import Path

from covey.runs import loop
from covey.tasks.coverage.task import Coverage, CoverageRules


class GatedRules(CoverageRules):
    gate: str = ""
    broken: bool = False


class Gated(Coverage):
    Rules = GatedRules
    scored = 0

    def score(self, actions):
        if self.rules.broken:
            raise ZeroDivisionError("a mistake in the user's task")
        gate = Path(self.rules.gate)
        if self.rules.gate and not (gate / "open").exists():
            loop.CHECKPOINT_EVERY_S = 0
            if any(Path().rglob("checkpoint.safetensors")):
                arrival = {"pid": os.getpid(), "node": os.environ.get("NODE"), "resumed": not Gated.scored}
                (gate / f"{os.getpid()}.part").write_text(json.dumps(arrival))
                (gate / f"{os.getpid()}.part").rename(gate / f"{os.getpid()}.json")
                while not (gate / "open").exists():
                    time.sleep(0.2)
        Gated.scored += 1
        return super().score(actions)
