from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.policy.radio import Radio
from covey_flight.onboard.inbox import MAX_OPEN_ROUNDS, Inbox
from covey_flight.onboard.messages import Hidden
from covey_sim.lockstep import WATCHDOG_S, Barrier

PAIRS = SimpleNamespace(width=2, by_neighbour=False)
HERE = (0.0, 0.0, 0.0)


def hidden(sender, value, step=3, layer=0, after_s=0.0, place=HERE):
    return Hidden(sender, 0, step, layer, after_s, place, np.full(2, value, np.float32))


@given(
    st.integers(0, 2**64 - 1),
    st.builds(
        Radio,
        loss=st.floats(0, 1),
        burst_steps=st.integers(0, 3),
        jitter_ms=st.floats(0, 500),
        range_m=st.none() | st.floats(1, 50),
    ),
)
def test_a_receiver_draws_the_same_losses_as_training(key, radio):
    places = np.arange(15.0).reshape(5, 3) * 2
    keys, everyone = np.array([key], np.uint64), np.ones((1, 5), bool)
    weights = radio.mean_weights(keys, np.array([3]), everyone, 2, places[None])[0]
    for me in range(5):
        inbox = Inbox(me, 5, PAIRS, radio, (key,))
        inbox.hear(hidden(peer, 2.0**peer, layer=1, place=tuple(places[peer])) for peer in range(5))
        assert inbox.close((0, 3, 1), tuple(places[me]))[0] == pytest.approx(
            weights[1, me] @ 2.0 ** np.arange(5)
        )


def test_repeated_stale_early_broken_and_foreign_messages_are_left_out_of_the_mean():
    inbox = Inbox(0, 6, PAIRS, Radio(), (1,))
    inbox.hear(
        [hidden(1, 1), hidden(1, 100), hidden(2, 3), hidden(0, 100), hidden(9, 100), hidden(5, np.nan)]
    )
    inbox.hear([hidden(3, 100, step=2), hidden(3, 7, step=4), hidden(4, 100, layer=1)])
    inbox.begin_step(0, 3)
    assert inbox.complete((0, 3, 0), {1, 2, 5}) and not inbox.complete((0, 3, 0), {1, 3})
    assert inbox.close((0, 3, 0), HERE).tolist() == [2, 2]
    assert inbox.heard == {1, 2}
    inbox.begin_step(0, 4)
    assert inbox.close((0, 4, 0), HERE).tolist() == [7, 7]


def test_delays_add_up_from_round_to_round_and_a_late_message_costs_its_slot():
    for delay_ms, after_s, mean in ((100, 0.2, 1), (300, 0.5, 0)):
        inbox = Inbox(0, 2, PAIRS, Radio(delay_ms=delay_ms), (1,))
        for layer in range(2):
            inbox.hear([hidden(1, 1, layer=layer, after_s=inbox.after_s)])
            assert inbox.close((0, 3, layer), HERE)[0] == mean
        assert inbox.after_s == pytest.approx(after_s)


def test_a_vehicle_that_gets_no_observations_does_not_hoard_its_peers_messages():
    inbox = Inbox(0, 2, PAIRS, Radio(), (1,))
    inbox.hear(hidden(1, 1, step=step) for step in range(1000))
    assert sum(inbox.complete((0, step, 0), {1}) for step in range(1000)) == MAX_OPEN_ROUNDS


def test_lockstep_evicts_the_silent_forgives_the_mission_once_and_takes_back_whoever_answers():
    barrier = Barrier([-1, 0, 1], patient=-1)
    barrier.open(0.1, wall_s=0)
    barrier.acknowledge(0, 0.1)
    barrier.acknowledge(1, 0.0)
    assert not barrier.evict_overdue(WATCHDOG_S / 2) and barrier.missing == {-1, 1}
    assert barrier.evict_overdue(WATCHDOG_S) == {1}
    barrier.open(0.2, wall_s=0)
    assert barrier.evict_overdue(WATCHDOG_S) == {-1, 0}
    barrier.acknowledge(1, 0.2)
    barrier.open(0.3, wall_s=0)
    assert barrier.missing == {1}


@given(st.lists(st.integers(-127, 127), max_size=20))
def test_a_quantised_message_travels_as_one_byte_a_number_and_arrives_unchanged(levels):
    sent = hidden(3, 0)._replace(vector=np.float32(levels) / np.float32(127))
    data = sent.pack_quantised()
    arrived = type(sent).unpack_quantised(data, None)
    assert (
        data.nbytes == 32 + len(levels) and arrived[:6] == sent[:6] and (arrived.vector == sent.vector).all()
    )
