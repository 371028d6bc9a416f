"""Surround a moving target."""

from covey.tasks.entry import Entry

TASKS = {"escort": Entry(__name__, "Escort")}
