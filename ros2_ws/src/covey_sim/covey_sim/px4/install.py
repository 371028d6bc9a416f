"""Finds PX4 SITL, as a source build or as its official package, and the Gazebo that it talks to."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from covey.errors import InputError

PACKAGES = (Path("/opt/px4-gazebo"), Path("/opt/px4"))
GET_PX4 = (
    "install PX4's px4-gazebo package (https://docs.px4.io/main/en/simulation/px4_sitl_prebuilt_packages), "
    "or build PX4 with `make px4_sitl` and set COVEY_PX4 to its folder"
)
GET_GAZEBO = (
    "install Gazebo Harmonic (https://gazebosim.org/docs/harmonic/install), or use --physics embedded"
)


@dataclass(frozen=True)
class Px4:
    binary: Path
    etc: Path

    def models(self) -> Path:
        """The folder that holds the x500."""
        root = self.etc.parent
        for folder in (root / "share/gz/models", root.parent.parent / "Tools/simulation/gz/models"):
            if (folder / "x500/model.sdf").is_file():
                return folder
        raise InputError(
            f"the PX4 in {root} has no x500 model for Gazebo: install the px4-gazebo package, or in a source "
            "tree run `git submodule update --init Tools/simulation/gz`"
        )


def find_px4() -> Px4:
    """COVEY_PX4 names a source tree, a build or package folder, or the program. Else PATH is searched."""
    if given := os.environ.get("COVEY_PX4"):
        places, missing = [Path(given).expanduser()], f"COVEY_PX4={given} holds no built PX4 SITL"
    else:
        on_path = [Path(found) for name in ("px4", "px4-gazebo") if (found := shutil.which(name))]
        places, missing = [*on_path, *PACKAGES], "PX4 is not on PATH, and COVEY_PX4 is not set"
    for place in (place.resolve() for place in places):
        for root in (place.parent.parent,) if place.is_file() else (place, place / "build/px4_sitl_default"):
            if os.access(root / "bin/px4", os.X_OK) and (root / "etc/init.d-posix/rcS").is_file():
                return _recent(Px4(root / "bin/px4", root / "etc"))
    raise InputError(f"{missing}: {GET_PX4}")


def _recent(px4: Px4) -> Px4:
    """An older start script would ignore Covey's parameters. Up to v1.15, SIH would misread its pad too."""
    if b"PX4_PARAM_" not in (px4.etc / "init.d-posix/rcS").read_bytes():
        raise InputError(
            f"the PX4 in {px4.etc.parent} is too old: Covey starts only a SITL that takes parameters from "
            f"PX4_PARAM_ variables, as PX4's main branch has since April 2025, so {GET_PX4}"
        )
    return px4


def find_gz() -> str:
    """PX4's start script runs `gz` from PATH, so the server has to be that one too."""
    if found := shutil.which("gz"):
        return found
    raise InputError(f"PX4's Gazebo, the command `gz`, is not on PATH: {GET_GAZEBO}")
