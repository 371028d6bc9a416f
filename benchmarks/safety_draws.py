"""The conditions of the safety campaign's flights, drawn from a seed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from covey.policy.radio import Partition, Radio, Reach
from covey.sites.geometry import Origin
from covey_sim.faults import KINDS, StagedFault

MOST_VEHICLES, MOST_WIND_M_S = 16, 12.0
FAULTS_UNTIL_S = 80.0  # from the pads to the landing
# A refused arming or a dead simulator leaves little to test, so those are rare.
ODDS = dict.fromkeys(KINDS, 1.0) | {"arming": 0.05, "simulator": 0.05, "position": 0.5, "gnss": 0.5}


class Field:
    """A crooked field with a wall and a tree in it: 30 to 70 m across, and more for over 6 vehicles."""

    def __init__(self, rng: np.random.Generator, vehicles: int = 4) -> None:
        corners, self._turn = rng.integers(5, 13), np.exp(2j * np.pi * rng.random())
        radii_m = rng.uniform(22, 35) * rng.uniform(0.65, 1, corners) * max(vehicles / 6, 1) ** 0.6
        self._outline = self._turn * radii_m * np.exp(2j * np.pi * np.arange(corners) / corners)
        self._wall = self._turn * np.array([6 - 4j, 6.5 - 4j, 6.5 + 4j, 6 + 4j])
        self._tree = self._turn * (-7 + 3j)
        self._pads_turn = np.exp(2j * np.pi * rng.random())
        self.ceiling_m = 120.0

    def pads(self, vehicles: int, spacing_m: float, inside_m: float) -> np.ndarray:
        """A block of pads in the field's first corner, as a crew would lay them out."""
        outline, wall = (
            shapely.Polygon(np.column_stack([z.real, z.imag])) for z in (self._outline, self._wall)
        )
        tree = shapely.Point(self._tree.real, self._tree.imag).buffer(2.1)
        room = outline.difference(wall.union(tree)).buffer(-inside_m)
        column, row = np.mgrid[-40:41, -40:41].reshape(2, -1)
        spots = self._outline[0] + spacing_m * self._pads_turn * (column + 1j * row)
        spots = spots[shapely.contains_xy(room, spots.real, spots.imag)]
        return spots[np.abs(spots - self._outline[0]).argsort()][:vehicles]

    def write(self, folder: Path, pads: np.ndarray | None = None) -> Path:
        features = [
            _feature("Polygon", [_lon_lat(self._outline)], name="field"),
            _feature("Polygon", [_lon_lat(self._wall)], name="wall", keep_out=True),
            _feature("Point", *_lon_lat(np.array([self._tree])), name="tree", keep_out=True, radius_m=2),
            _feature("Point", *_lon_lat(np.zeros(1, complex)), name="middle"),
        ]
        (folder / "field.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        lines = ['fence = "field.geojson"', 'points = "field.geojson"', "metres_per_unit = 1"]
        lines.append(f"max_height_m = {self.ceiling_m}")
        if pads is not None:
            rows = [f"p{index},{lat:.9f},{lon:.9f}\n" for index, (lon, lat) in enumerate(_lon_lat(pads))]
            (folder / "pads.csv").write_text("".join(["name,lat,lon\n", *rows]))
            lines.append('pads = "pads.csv"')
        (folder / "site.toml").write_text("\n".join(lines))
        return folder / "site.toml"


def _lon_lat(spots: np.ndarray) -> list[list[float]]:
    return np.column_stack(Origin().to_lat_lon(spots.real, spots.imag)[::-1]).tolist()


def _feature(kind: str, coordinates: Any, **properties: Any) -> dict[str, Any]:
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def draw_radio(rng: np.random.Generator, vehicles: int) -> Radio:
    cut = Partition(
        vehicles=rng.choice(vehicles, rng.integers(1, vehicles), replace=False).tolist(),
        from_step=rng.integers(30),
        steps=rng.choice([3, 10, 1000]),
    )
    ground = Reach(
        loss=rng.choice([0, 0.1, 0.3]),
        burst_steps=rng.choice([0, 0, 1, 2]),
        range_m=round(rng.uniform(30, 60)) if rng.random() < 0.5 else None,
    )
    return Radio(
        loss=rng.choice([0, 0.1, 0.3, 0.5]),
        burst_steps=rng.choice([0, 0, 0, 1, 2, 4]),
        range_m=round(rng.uniform(15, 40)) if rng.random() < 0.35 else None,
        delay_ms=rng.choice([0, 20, 100, 200]),
        jitter_ms=rng.choice([0, 50]),
        partitions=(cut,) * (rng.random() < 0.3),
        ground=ground if rng.random() < 0.3 else None,
    )


def draw_faults(rng: np.random.Generator, vehicles: int) -> list[str]:
    """Up to three, each of another vehicle."""
    odds, count = np.array(list(ODDS.values())), rng.integers(4)
    kinds, victims = rng.choice(list(ODDS), count, p=odds / odds.sum()), rng.permutation(vehicles)
    times_s = rng.uniform(5, FAULTS_UNTIL_S, count).round(1) * (kinds != "arming")
    return [str(StagedFault(*fault)) for fault in zip(times_s, kinds, victims, strict=False)]


def draw_settings(rng: np.random.Generator) -> dict[str, float]:
    """Of the embedded autopilot and its world."""
    error_m, separation_m = [(0.05, 2.5), (0.15, 2.5), (0.15, 2.5), (0.24, 2.5), (0.5, 4.5)][rng.integers(5)]
    return {
        "wind": round(rng.uniform(0, MOST_WIND_M_S), 1),
        "link_delay": int(rng.choice([0, 0, 0, 100, 200, 300, 500])),
        "position_error": error_m,
        "separation": separation_m,
        "endurance": round(rng.uniform(2, 4), 1) if rng.random() < 0.3 else 15,
    }
