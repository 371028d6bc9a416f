"""A learning benchmark of two teams. It never flies."""

from covey.tasks.entry import Entry

TASKS = {
    "skirmish-5v6": Entry(__name__, "Skirmish5v6", presets="presets/5v6"),
    "skirmish-10v13": Entry(__name__, "Skirmish10v13", presets="presets/10v13"),
}
