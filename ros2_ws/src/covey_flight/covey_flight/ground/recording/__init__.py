"""Writes a flight's folder while it flies. `covey.reports` reads it back."""

from covey.recordings.log import FenceRecord, FlightInfo, ZoneRecord, claim_flight_folder
from covey_flight.ground.recording.recorder import Recorder
from covey_flight.ground.recording.tlog import Tlog

__all__ = ["FenceRecord", "FlightInfo", "Recorder", "Tlog", "ZoneRecord", "claim_flight_folder"]
