"""Reads what a flight left in its folder."""

import json

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard.link import SYSTEM


def summary(out):
    return json.loads((out / "summary.json").read_text())


def journal(out):
    path = out / "journal.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def of_kind(out, kind):
    return [record for record in journal(out) if record["record"] == kind]


def faults(flown):
    return [(fault["kind"], fault["vehicle"]) for fault in flown["faults"]]


def tracks(out, vehicle):
    """[instants, 4]: time, east, north and up."""
    table = np.loadtxt(out / "tracks.csv", delimiter=",", skiprows=1)
    return table[table[:, 1] == vehicle][:, [0, 2, 3, 4]]


def tlog(path):
    """Every message of a .tlog, in order."""
    data, at, parser, messages = path.read_bytes(), 0, mavlink.MAVLink(None), []
    while at < len(data):
        end = at + 8 + 12 + data[at + 9] + 13 * (data[at + 10] & 1)
        messages.append(parser.decode(bytearray(data[at + 8 : end])))
        at = end
    return messages


def orders_after(out, vehicle, moment):
    """The setpoints and commands that Covey sent after the autopilot's first message that is `moment`."""
    messages = tlog(out / f"vehicle_{vehicle}.tlog")
    first = next(at for at, each in enumerate(messages) if each.get_srcSystem() != SYSTEM and moment(each))
    return [
        each
        for each in messages[first:]
        if each.get_srcSystem() == SYSTEM
        and (each.get_type() == "SET_POSITION_TARGET_LOCAL_NED" or getattr(each, "command", 0) in (176, 400))
    ]


def left_offboard():
    """A `moment`: the first heartbeat in the air, after OFFBOARD, that shows another mode."""
    flying = []

    def moment(message):
        if message.get_type() != "HEARTBEAT" or not message.base_mode & 128:
            return False
        flying.append(message.custom_mode == 6 << 16)
        return any(flying) and not flying[-1]

    return moment
