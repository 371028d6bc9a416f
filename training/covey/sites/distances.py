"""The distances that flights keep. The command line shows them, so this imports nothing."""

LEAST_APART_M = 1.5
"""Two vehicles never truly come nearer than this."""
POSITION_ERROR_M = 0.5
"""How far from its estimate a vehicle may be, under the default distances."""
SEPARATION_M = LEAST_APART_M + 2 * POSITION_ERROR_M
"""How far apart the vehicles' estimates are kept."""
FENCE_MARGIN_M = 2.0
"""Pads, routes and a task's area stay this far inside the fence."""
LEAST_ABOVE_M = 3.0
"""Two that are nearer than `LEAST_APART_M` horizontally are at least this far apart in height."""
HOME_WITHIN_M = 5.0
"""A vehicle that lands this near its pad has come home."""
ENDURANCE_MINUTES = 15.0
ESTIMATE_ERROR_M = 0.15
"""The horizontal RMS error of the embedded autopilot's estimate, unless another is set."""
