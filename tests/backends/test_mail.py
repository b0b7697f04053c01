"""Posting and taking spikes gives the lists of the whole layer, however the ranks share its neurons."""

from contextlib import closing

import numpy as np
import pytest

from petapy.gpu_check.mail_cases import passed_round
from tests.support.backends import ALL_BACKEND_NAMES, open_backend


@pytest.fixture(params=ALL_BACKEND_NAMES)
def backend(request):
    with closing(open_backend(request.param)) as opened:
        yield opened


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_the_lists_are_those_of_the_whole_activity(backend, is_interleaved):
    random = np.random.default_rng(3)
    activities = random.standard_normal((2, 3, 200), np.float32)
    activities[random.random(activities.shape) > np.reshape([1, 0, 0.1], (3, 1))] = 0
    owners = random.integers(0, 3, 200)
    owners = owners if is_interleaved else np.sort(owners)
    ops, lists = passed_round(activities, [np.flatnonzero(owners == rank) for rank in range(3)])
    backend.bind(ops)(0, 2)
    for activity, whole in zip(activities, lists, strict=True):
        for wanted, (count,), neurons, values in zip(
            activity, *(backend.read(x)[:, 0, 0] for x in whole), strict=True
        ):
            assert np.array_equal(neurons[:count], np.flatnonzero(wanted))
            assert np.array_equal(values[:count], wanted[wanted != 0])
