"""Keep every place recently seen."""

from covey.tasks.entry import Entry

TASKS = {"patrol": Entry(__name__, "Patrol")}
