"""A seeded sample of `make faults`."""

import pytest

from faults.matrix import SABOTAGED, is_caught, sample, workers

pytestmark = pytest.mark.slow

JOBS = 2
SAMPLE = 8
SEED = 1


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with workers(tmp_path_factory.mktemp("faults"), JOBS) as pool:
        yield pool


def test_no_fault_of_the_sample_breaks_an_invariant(pool):
    outcomes = list(pool.run(sample(pool.matrix(), SAMPLE, SEED)))
    assert {str(each.trial): each.breaches for each in outcomes if each.breaches} == {}
    assert sum(each.was_injected for each in outcomes) > SAMPLE / 2


def test_the_lack_of_each_safeguard_is_caught(pool):
    assert [each for each in pool.run(SABOTAGED) if not is_caught(each)] == []
