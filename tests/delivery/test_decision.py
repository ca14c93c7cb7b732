from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from channels.errors import DeliveryError, Kind
from gateway.delivery.decision import decide
from gateway.settings.providers import RETRY_DELAYS

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def cases(*kinds, **fixed):
    error = st.builds(
        DeliveryError,
        st.sampled_from(kinds or get_args(Kind)),
        st.just("words"),
        provider_fault=st.booleans(),
        retry_after=st.none() | st.floats(),
    )
    arguments = {
        "error": error,
        "failures": st.integers(0, 6),
        "retry_delays": st.lists(st.floats(0, 1e5), max_size=6),
        "can_fail_over": st.booleans(),
        "age": st.floats(-60, 1e8),  # a worker's clock may be behind Redis's
        "chance": st.floats(0, 1),
    }
    return given(st.fixed_dictionaries(arguments | {name: st.just(value) for name, value in fixed.items()}))


@quick
@cases("permanent")
def test_a_permanent_failure_is_never_tried_again(case):
    assert decide(**case).action == "fail"


@quick
@cases("permanent", refuses_all=True)
def test_a_refusal_that_everything_gets_fails_over_or_holds_unless_it_is_someones_choice(case):
    assert decide(**case).action == ("failover" if case["can_fail_over"] else "hold")
    assert decide(**case | {"error": DeliveryError("permanent", "STOP", suppress="stop")}).action == "fail"


@quick
@cases("misconfigured")
def test_wrong_credentials_never_fail_a_delivery_or_use_a_retry(case):
    decision = decide(**case)
    assert decision.action == ("failover" if case["can_fail_over"] else "hold")
    assert case["can_fail_over"] or 2 <= decision.delay <= 360


@quick
@cases("uncertain")
def test_what_may_have_arrived_does_not_go_straight_to_another_provider(case):
    assert decide(**case).action in ("retry", "fail")


@quick
@cases("transient", can_fail_over=True)
def test_only_the_providers_own_fault_fails_over(case):
    assert (decide(**case).action == "failover") == case["error"].provider_fault


@quick
@cases("transient", "uncertain", can_fail_over=False)
def test_there_is_one_retry_for_each_delay_and_none_comes_early(case):
    decision, delays, asked = decide(**case), case["retry_delays"], case["error"].retry_after
    if case["failures"] >= len(delays):
        assert decision.action == "fail"
    else:
        least = max(delays[case["failures"]], min(asked, 86400) if asked and asked > 0 else 0)
        assert decision.action == "retry"
        assert least <= decision.delay <= least * 1.2


def test_retries_are_spread_out_and_by_default_span_a_day():
    error = DeliveryError("transient", "later")
    assert [decide(error, 0, [10], False, 0, chance).delay for chance in (0, 0.5, 1)] == [10, 11, 12]
    assert sum(decide(error, n, RETRY_DELAYS, False, 0, 0).delay for n in range(len(RETRY_DELAYS))) >= 86400


@quick
@cases("transient", "uncertain", can_fail_over=False, standing="probe")
def test_a_probe_spends_no_retry_unless_it_may_have_arrived_or_was_itself_refused(case):
    error = case["error"]
    assert (decide(**case).action == "hold") == (error.provider_fault and error.kind == "transient")


@quick
@cases("misconfigured", can_fail_over=False, standing="outlived")
def test_a_refusal_that_others_do_not_get_uses_up_retries(case):
    assert decide(**case).action == ("retry" if case["failures"] < len(case["retry_delays"]) else "fail")
