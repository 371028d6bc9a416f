"""The distances that flights keep. The command line shows them, so this imports nothing."""

LEAST_APART_M = 1.5
"""Two vehicles never truly come nearer than this."""
POSITION_ERROR_M = 0.5
"""How far from its estimate a vehicle may be, under the default distances."""
SEPARATION_M = LEAST_APART_M + 2 * POSITION_ERROR_M
"""How far apart the vehicles' estimates are kept."""
FENCE_MARGIN_M = 2.0
"""Pads, routes and a task's area stay this far inside the fence."""
