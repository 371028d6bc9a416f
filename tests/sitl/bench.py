"""Real PX4s that Covey did not start."""

import subprocess
import time
from collections import deque
from contextlib import closing

from covey_flight.endpoint import Connection
from covey_flight.onboard import intervals, setup
from covey_flight.onboard.link import Link
from covey_flight.onboard.preflight import Preflight
from covey_sim.children import Children
from covey_sim.px4.install import find_px4
from covey_sim.px4.sitl import Sitl
from covey_sim.swarm import FlyOptions, describe
from covey_sim.worlds.world import World


class Bench:
    """PX4s on SIH, and the vehicle's side of a link to one of them, on wall time."""

    def __init__(self, held, folder, count, parameters, rises_m=()):
        pads = [[6 * vehicle, 0, 0] for vehicle in range(count)]
        self.sitl = held.enter_context(Sitl(folder, pads, World(), gazebo=False, parameters=parameters))
        self._held, self.children = held, held.enter_context(Children())
        for spec, rise_m in zip(self.sitl.processes, rises_m, strict=False):
            spec.env["PX4_HOME_ALT"] = str(float(spec.env["PX4_HOME_ALT"]) + rise_m)
        for spec in self.sitl.processes:
            self.children.start(spec.name, spec.argv, spec.env, spec.log, spec.cwd)
        self.sitl.wait_ready(60, alive=lambda: not self.children.ended())
        self.each_tick = lambda: None

    def shell(self, vehicle, module, *arguments):
        argv = [f"{find_px4().binary}-{module}", "--instance", self.sitl.instances[vehicle], *arguments]
        subprocess.run(list(map(str, argv)), check=True, timeout=20)

    def radio(self, bytes_per_s, vehicle=0):
        """Another link, with the streams of a telemetry port. Every vehicle's goes to the same endpoint."""
        ours, theirs = 21_000 + self.sitl.instances[0], 21_200 + self.sitl.instances[vehicle]
        self.shell(vehicle, "mavlink", "start", "-x", "-u", theirs, "-o", ours, "-r", bytes_per_s)
        return f"udpin:127.0.0.1:{ours}"

    def connect(self, endpoint, arm=True, delay_s=0.0):
        self.connection = self._held.enter_context(closing(Connection(endpoint)))
        self.link, self.notes, self._delay_s = Link(), [], delay_s
        self._up, self._down = deque(), deque()
        self.link.expect(self.connection.system)
        self.link.now_s = time.monotonic()
        self.plan = describe("coverage", FlyOptions(connect=(endpoint,), arm=arm)).plan
        self.preflight = Preflight(self.link, self.plan, lambda *note: self.notes.append(note))
        self.run(self.preflight.connect())

    def run(self, steps):
        link = self.link
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            if int(link.now_s * 10) % 10 == 0:
                link.send_heartbeat()
            self.each_tick()
            self._up.extend((link.now_s + self._delay_s, packet) for packet in link.drain())
            while self._up and self._up[0][0] <= link.now_s:
                self.connection.write(self._up.popleft()[1])
            time.sleep(0.1)
            link.now_s = time.monotonic()
            self._down.append((link.now_s + self._delay_s, self.connection.read()))
            while self._down and self._down[0][0] <= link.now_s:
                link.receive(link.now_s, self._down.popleft()[1])

    def until(self, done, timeout_s):
        return self.run(setup.until(self.link, done, timeout_s))

    def intervals_us(self):
        """PX4 gives 0 or -1 for a stream that is off."""
        found = self.run(intervals.read(self.link, [24, 30, 31, 32, 33, 74, 147, 230, 253, 331, 380], 2))
        return {stream: us if us > 0 else intervals.OFF for stream, us in found.items()}
