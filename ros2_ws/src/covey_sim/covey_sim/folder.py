"""Takes a folder for a flight, without taking it from another flight or losing a vehicle's settings."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from covey.errors import InputError
from covey.files import read_text
from covey.recordings.log import MARKER, claim_flight_folder
from covey_flight.plan import CHANGED_PARAMETERS

LOCK = ".covey-flight.lock"


def claim(out: Path, overwrite: bool) -> ExitStack:
    """Closing the result unlocks the folder. So does the end of this process, however that comes."""
    flown_before = (out / MARKER).exists()
    if not flown_before:  # the lock's file must not go into a folder that is then refused
        claim_flight_folder(out)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(out / LOCK, blocking=False))
        except Timeout:
            raise InputError(f"a flight is still using {out}: choose another folder") from None
        if saved := sorted(out.glob(CHANGED_PARAMETERS.format("*"))):
            raise InputError(
                f"{saved[0]} holds parameters that an autopilot has not got back: "
                f"set them ({read_text(saved[0], 10_000):.200}), then delete that file"
            )
        if flown_before:
            claim_flight_folder(out, overwrite=overwrite)
        return held.pop_all()
