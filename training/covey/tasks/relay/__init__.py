"""Bridge a broken chain of ground nodes."""

from covey.tasks.entry import Entry

TASKS = {"relay": Entry(__name__, "Relay", gymnasium_id="covey/Relay-v0")}
