import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.providers import REJECTED_EVERY
from tests.chaos.run import run_chaos
from tests.chaos.scenes import SCENES


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    return run_chaos(tmp_path_factory.mktemp("chaos"), notifications=3000, seed=1)


@pytest.mark.parametrize("scene", SCENES)
def test_nothing_comes_to_harm(played, scene):
    result = played[scene].result()
    accepted = result.counts["accepted"]
    rejected = len(range(0, accepted, REJECTED_EVERY))
    assert result.harms == {}
    assert (result.counts["arrived"], result.counts["failed with a reason"]) == (accepted - rejected, rejected)
    if result.left_out:
        pytest.skip(f"left out: {result.omissions}")
    assert accepted >= (3000 if SCENES[scene].takes_the_load else 1)


def test_every_fault_is_caused_or_named_as_left_out(played):
    results = [each.result() for each in played.values()]
    assert {fault for result in results for fault in (*result.faults, *result.left_out)} == set(FAULTS)
