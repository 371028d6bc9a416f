"""Run in a network namespace of its own: a ground host, and a further namespace for each vehicle's host.

Run as `python -m flight.hosts FOLDER [SCENARIO]`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from flight import records
from flight.field import Field
from flight.running import Running, command, wait_for

GROUND = "10.77.0.1"


def ip(command, inside=None):
    prefix = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*prefix, "ip", *command.split()], check=True)


def start_host(number, folder):
    """The vehicle's process waits for its cable, then starts as the docs say."""
    command = f'read go && exec "$0" -m covey_flight.nodes.vehicle swarm.json {number}'
    argv = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "sh", "-c", command, sys.executable]
    host = subprocess.Popen(argv, stdin=subprocess.PIPE, cwd=folder)
    wait_for(
        lambda: Path(f"/proc/{host.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink(), "a host"
    )
    ip(f"link add cable{number} type veth peer name eth0 netns {host.pid}")
    ip(f"link set cable{number} master switch up")
    for command in ("link set lo up", f"address add 10.77.0.{10 + number}/24 dev eth0", "link set eth0 up"):
        ip(command, inside=host.pid)
    host.stdin.write(b"\n")
    host.stdin.close()
    return host


def plain(flight, field, hosts):
    return flight.finish() or max(host.wait() for host in hosts)


def commanded(flight, field, hosts):
    """A stranger can do nothing, the crew starts the flight, and the key is left nowhere."""
    plan = flight.out / "swarm.json"
    key = json.loads(plan.read_text())["key"]
    assert len(key) == 64 and plan.stat().st_mode & 0o777 == 0o600
    flight.until(lambda: "ready: run covey command start" in flight.printed, "the crew's cue")
    assert not any(key in " ".join(each.cmdline()) for each in flight.family())
    services = subprocess.check_output([sys.executable, Path(__file__).with_name("stranger.py"), plan])
    assert json.loads(services) == [] and not field.ever_armed
    flight.until(lambda: "vehicle 1: refused" in flight.printed, "word of the stranger")
    refused = command("hold", flight.out)
    assert refused.returncode == 1 and "the swarm is not flying" in refused.stderr
    assert command("start", flight.out).stdout == "start: accepted\n"
    status = plain(flight, field, hosts)
    holders = {
        str(path.relative_to(flight.out.parent))
        for path in flight.out.parent.rglob("*")
        if path.is_file() and any(form in path.read_bytes() for form in (key.encode(), bytes.fromhex(key)))
    }
    assert holders == {"host_0/swarm.json", "host_1/swarm.json"}
    late = command("land", flight.out)
    assert late.returncode == 2 and "has ended" in late.stderr
    return status


def own_mission(flight, field, hosts):
    example = Path(__file__).parents[2] / "examples/own_mission.py"
    subprocess.run([sys.executable, example, flight.out / "swarm.json"], check=True)
    assert field.ever_armed
    return plain(flight, field, hosts)


def mission_lost(flight, field, hosts):
    """The flight stays open until its vehicles are down, and the crew can still land them."""
    flight.until_steps(1)
    flight.node("mission").kill()
    flight.until(lambda: "waiting for vehicle 0, 1" in flight.printed, "the lookout")
    assert command("land", flight.out).returncode == 0
    assert flight.finish() == 1 and not field.fleet.armed.any()
    assert records.summary(flight.out)["landed"] == 2 and 1 not in [host.wait() for host in hosts]
    return 0


SCENARIOS = {
    "plain": (plain, []),
    "commanded": (commanded, ["--wait"]),
    "own_mission": (own_mission, ["--own-mission"]),
    "mission_lost": (mission_lost, []),
}


def main(folder, scenario="plain"):
    play, flags = SCENARIOS[scenario]
    # The hosts share /dev/shm, which real ones would not.
    os.environ.update(FASTDDS_BUILTIN_TRANSPORTS="UDPv4", ROS_DOMAIN_ID="7", ROS_LOG_DIR=str(folder))
    for line in ("link set lo up", "link add switch type bridge", f"address add {GROUND}/24 dev switch"):
        ip(line)
    ip("link add spare type veth peer name spare_end")  # a switch with no live port has no carrier
    for line in ("link set spare master switch up", "link set spare_end up", "link set switch up"):
        ip(line)
    with (
        Field(["udp", "udp"], GROUND) as field,
        Running.fly(folder / "ground", *field.flags(), "--arm", "--remote", *flags, steps=3) as flight,
    ):
        flight.until(lambda: "copy swarm.json" in flight.printed, "its greeting")
        hosts = []
        for number in range(2):
            (home := folder / f"host_{number}").mkdir()
            for name in ("swarm.json", "swarm.onnx"):
                shutil.copy(flight.out / name, home)
            hosts.append(start_host(number, home))
        return play(flight, field, hosts)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
