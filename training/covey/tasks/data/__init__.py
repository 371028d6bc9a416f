"""Stands in for a task where there is only a data set."""

from covey.tasks.entry import Entry

DATA = "data"
ENTRY = Entry(__name__, "Data")
