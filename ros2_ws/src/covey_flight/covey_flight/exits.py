"""What a flight's processes and their launcher tell each other as they end."""

import signal

MISSION_EXITED = signal.SIGUSR1  # to a vehicle's process or the lookout
LANDED_AFTER_FAULT = 3  # a vehicle's exit status
CRASHED = 70  # any process's exit status, after an exception that nothing expected
LOOKOUT_FILE = "swarm.lookout.json"  # how many vehicles it saw land, and what went wrong
