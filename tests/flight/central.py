"""CommNet's forward pass as training makes it, for a step that was flown."""

import functools

import numpy as np

import covey


@functools.cache
def coverage_policy():
    return covey.Policy("coverage")


def central_pass(episode, step, radio, policy=None):
    policy, observation = policy or coverage_policy(), episode.observations[step]
    weights = radio.mean_weights(
        np.array([episode.key]), np.array([step]), episode.active[step][None], policy.layers
    )
    return policy.run(observation, None, policy.exchange(observation, None, weights, None))
