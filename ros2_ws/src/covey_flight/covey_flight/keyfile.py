"""The plan on the ground's disk: private while it holds the flight's key, and without the key afterwards."""

import shutil
from contextlib import suppress
from pathlib import Path

from covey.files import atomic
from covey_flight.plan import POLICY_FILE, FlightPlan

RETIRED = ""  # not None, or a copy of the plan would fly on the network with no key at all


def without_key(plan: FlightPlan) -> FlightPlan:
    return plan.model_copy(update={"key": RETIRED}) if plan.key else plan


def write_with_key(plan: FlightPlan, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.unlink(missing_ok=True)
        scratch.touch(0o600, exist_ok=False)
        scratch.write_text(plan.model_dump_json(), "utf-8")


def retire_key(plan: FlightPlan, path: Path) -> str | None:
    """Returns what the user must do, if the key is still there."""
    try:
        with path.open("rb+") as file:  # in place, which needs no room on a full disk
            file.write(without_key(plan).model_dump_json().encode())
            file.truncate()
    except OSError:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            return f"{path} still holds the flight's key ({error.strerror}): delete it before you share it"
    with suppress(OSError):
        shutil.copymode(path.with_name(POLICY_FILE), path)
    return None
