"""Gymnasium and PettingZoo environments as tasks."""
