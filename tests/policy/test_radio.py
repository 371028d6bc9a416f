import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.policy.radio import Radio
from covey.tasks.draws import episode_keys

STEPS = np.arange(20_000)


@pytest.mark.parametrize("burst_steps", [0, 5])
def test_the_share_lost_is_the_loss_and_bursts_last(burst_steps):
    lost = np.isinf(Radio(loss=0.3, burst_steps=burst_steps).delay_s(7, 0, 1, STEPS, 0))
    assert lost.mean() == pytest.approx(0.3, abs=0.02)
    lost_again = lost[1:][lost[:-1]].mean()
    assert lost_again == pytest.approx(0.8 + 0.2 * 0.3 if burst_steps else 0.3, abs=0.02)


def test_directions_and_layers_fail_independently():
    radio = Radio(loss=0.5)
    there, back, layer = (
        np.isinf(radio.delay_s(7, s, r, STEPS, c)) for s, r, c in [(0, 1, 0), (1, 0, 0), (0, 1, 1)]
    )
    assert (there == back).mean() == pytest.approx(0.5, abs=0.02)
    assert (there == layer).mean() == pytest.approx(0.5, abs=0.02)


def test_a_partition_cuts_only_across_and_only_for_its_steps():
    radio = Radio.parse({"partitions": [{"vehicles": [0, 1], "from_step": 2, "steps": 2}]})
    assert np.isinf(radio.delay_s(0, 1, 2, np.arange(5), 0)).tolist() == [False, False, True, True, False]
    assert np.isfinite(radio.delay_s(0, [0, 2], [1, 3], 2, 0)).all()


@given(st.integers(0, 2**32), st.integers(0, 40), st.integers(2, 5))
def test_training_drops_what_each_receiver_would(seed, step, vehicles):
    radio = Radio(loss=0.3, burst_steps=seed % 3, range_m=60, delay_ms=100, jitter_ms=200)
    key = episode_keys(seed, 0)
    positions = np.random.default_rng(seed).uniform(0, 60, (1, vehicles, 3))
    weights = radio.mean_weights(key, np.array([step]), np.ones((1, vehicles), bool), 2, positions)[0]
    for layer, receiver in np.ndindex(2, vehicles):
        distances = np.linalg.norm(positions[0] - positions[0, receiver], axis=1)
        heard = np.array(
            [
                sender != receiver
                and radio.delay_s(key[0], sender, receiver, step, layer, distances[sender])[0] <= 0.25
                for sender in range(vehicles)
            ]
        )
        assert weights[layer, receiver] == pytest.approx(heard / max(heard.sum(), 1))


@given(st.integers(0, 2**63), st.floats(1, 500), st.integers(1, 500), st.integers(0, 1000))
def test_no_sender_is_ever_more_than_one_steps_messages_from_its_budget(key, budget, wanted, first):
    steps = first + np.arange(200)[:, None]
    sent = wanted * Radio(bytes_per_s=budget).sends(np.uint64(key), np.arange(5), steps, wanted).cumsum(0)
    assert (np.abs(sent - min(budget, wanted) * (steps - first + 1)) <= wanted + 1e-6).all()
