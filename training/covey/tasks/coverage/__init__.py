"""Watch over targets as a team."""

from covey.tasks.entry import Entry

TASKS = {"coverage": Entry(__name__, "Coverage")}
