"""A flight's log, tracks and verdict."""
