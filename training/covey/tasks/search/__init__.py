"""Sweep a site, likeliest places first."""

from covey.tasks.entry import Entry

TASKS = {"search": Entry(__name__, "Search")}
