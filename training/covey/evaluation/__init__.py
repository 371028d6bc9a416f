"""Rollouts and scores of a policy file or a script."""
