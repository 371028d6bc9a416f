"""What a flight's key lets through, and what it refuses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_flight.signing import GROUND, MAX_AGE_S, SIGNATURE_CHARACTERS, Refusals, Signer, Verifier

KEY, TOPIC, NOW_S, LONG_S = "ab" * 32, "/vehicle_0/observation", 1.8e9, 1000.0


def receiver(**kind):
    refusals = Refusals()
    return Verifier(KEY, TOPIC, refusals, **kind), refusals


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.floats(0, 1))), st.floats(-0.05, 0.05))
def test_loss_delay_restarts_and_a_small_clock_error_cost_nothing(messages, error_s):
    (verifier, refusals), signer, sequence = receiver(), Signer(KEY, TOPIC, GROUND), 0
    for at_s, (restarted, lost, delay_s) in enumerate(messages):
        if restarted:
            signer, sequence = Signer(KEY, TOPIC, GROUND), 0
        sequence += 1
        signature = signer.sign(b"go", sequence, NOW_S + at_s + error_s)
        assert lost or verifier.accepts(b"go", signature, NOW_S + at_s + delay_s, LONG_S)
    assert not refusals.due(0)


@given(st.lists(st.integers(0, 9), max_size=40), st.booleans())
def test_in_any_order_each_is_taken_once_and_only_a_repeated_topic_goes_back(arrivals, repeated):
    (verifier, refusals), signer = receiver(repeated=repeated), Signer(KEY, TOPIC, 0)
    taken = [each for each in arrivals if verifier.accepts(b"", signer.sign(b"", each, NOW_S), NOW_S, LONG_S)]
    newest = [each for at, each in enumerate(arrivals) if each > max(arrivals[:at], default=-1)]
    assert taken == (list(dict.fromkeys(arrivals)) if repeated else newest)
    assert refusals.total == len(arrivals) - len(taken)


@given(st.binary(), st.integers(0, SIGNATURE_CHARACTERS - 1), st.characters(), st.text())
def test_any_change_is_refused_and_does_not_spoil_the_real_message(payload, at, character, text):
    (verifier, _), signature = receiver(), Signer(KEY, TOPIC, 0).sign(payload, 1, NOW_S)
    forged = {
        (payload + b"\0", signature),
        (payload, signature[:at] + character + signature[at + 1 :]),
        (payload, text),
        (payload, Signer("cd" * 32, TOPIC, 0).sign(payload, 1, NOW_S)),
        (payload, Signer(KEY, "/vehicle_1/observation", 0).sign(payload, 1, NOW_S)),
    } - {(payload, signature)}
    assert not any(verifier.accepts(*each, NOW_S, LONG_S) for each in forged)
    assert verifier.accepts(payload, signature, NOW_S, LONG_S)


@pytest.mark.parametrize("kind", [{}, {"latched": True}, {"latched": True, "repeated": True}])
@pytest.mark.parametrize(("age_s", "uptime_s"), [(MAX_AGE_S + 0.1, LONG_S), (1.0, 0.5)])
def test_an_old_message_is_refused_by_one_that_missed_it_or_has_just_started(kind, age_s, uptime_s):
    verifier, refusals = receiver(**kind)
    assert not verifier.accepts(b"", Signer(KEY, TOPIC, 0).sign(b"", 1, NOW_S - age_s), NOW_S, uptime_s)
    assert refusals.total == (not kind and age_s > MAX_AGE_S)  # a latched topic's history is no alarm


@pytest.mark.parametrize(
    ("error_s", "taken", "words"),
    [(0.3, True, "0.30 s ahead"), (9, False, "9.00 s ahead"), (-9, False, "behind")],
)
def test_a_wrong_clock_is_named_and_forgiven_once_it_is_set(error_s, taken, words):
    (verifier, refusals), signer = receiver(latched=True), Signer(KEY, TOPIC, 3)
    for sequence in range(2):
        assert verifier.accepts(b"", signer.sign(b"", sequence, NOW_S + error_s), NOW_S, LONG_S) == taken
    assert f"the clock of vehicle 3 is {words}" in refusals.due(0)[0]
    assert verifier.accepts(b"", signer.sign(b"", 2, NOW_S), NOW_S, LONG_S)


def test_a_flood_is_counted_in_full_and_reported_rarely():
    (verifier, refusals), lines = receiver(), []
    for second in range(900):
        verifier.accepts(b"", "", NOW_S, LONG_S)
        lines += refusals.due(second)
    assert len(lines) == 7 and "refused 900 messages" in refusals.due(float("inf"))[0]
