"""Collect passengers, and land at the vertiport."""

from covey.tasks.entry import Entry

TASKS = {"taxi": Entry(__name__, "Taxi", gymnasium_id="covey/Taxi-v0")}
