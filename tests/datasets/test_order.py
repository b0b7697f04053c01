"""The order of items, and their jitter."""

import threading

import numpy as np
import pytest

from petapy.datasets.jitter import JitterStream
from petapy.datasets.playlist import Playlist
from petapy.datasets.prefetching import Prefetcher
from petapy.datasets.twister import Twister, shuffled
from petapy.errors import DataError


@pytest.mark.parametrize(
    ("count", "seed", "start"),
    [
        (1, 1, [0]),
        (7, 246913578, [0, 4, 1, 2, 3, 6, 5]),
        (10, 246913579, [0, 2, 6, 7, 5, 3, 4, 8, 1, 9]),
        (65535, 246913578, [37053, 31485, 58173, 19205]),
        (65536, 246913578, [43566, 34454, 36678, 27961]),
    ],
)
def test_the_shuffle_is_that_of_the_gnu_library(count, seed, start):
    assert shuffled(count, seed)[: len(start)].tolist() == start


@pytest.mark.parametrize(
    ("method", "return_to_start", "expected"),
    [
        ("byFile", False, [[1, 1], [3, 3], [5, 5], [0, 0]]),
        ("byList", False, [[1, 3], [2, 4], [3, 5], [4, 6]]),
        ("bySpecified", False, [[1, 0], [5, 1], [2, 2], [6, 3]]),
        ("bySpecified", True, [[1, 0], [5, 1], [1, 2], [5, 3]]),
        # Both elements wrap at once, which skips the shuffle of the seed in between.
        ("random", False, [[4, 4], [2, 2], [6, 6], [shuffled(7, 246913580)[0]] * 2]),
    ],
)
def test_batch_methods(method, return_to_start, expected):
    playlist = Playlist(7, method, [1, 0], [4, 0], return_to_start=return_to_start, seed=246913578)
    for indices in expected:
        assert playlist.indices() == indices
        playlist.advance()


def test_jitter_uses_the_outputs_in_order_and_survives_saving():
    def stream():
        return JitterStream(2, 123456789, max_shifts=(3, 0), flips=(True, True), toggles=(True, False))

    outputs = Twister(123456789).outputs(18).reshape(3, 2, 3).tolist()
    assert outputs[0][0] == [2288500408, 4254805660, 2294099250]
    saved = stream().state
    for draw in range(3):
        jitter = stream()
        jitter.state = np.array(saved)
        jitter.redraw()
        assert jitter.jitters() == [
            (x % 7 - 3, 0, draw % 2 == 0, flip % 100 > 50) for x, _, flip in outputs[draw]
        ]
        saved = jitter.state


def test_items_are_prepared_ahead_and_fail_only_when_wanted():
    prepared = []

    def prepare(key):
        prepared.append((key, threading.current_thread() is threading.main_thread()))
        if key < 0:
            raise DataError("missing")
        return 10 * key

    prefetcher = Prefetcher(lambda keys: map(prepare, keys), capacity=1)
    prefetcher.expect([1, 2])
    assert prefetcher.get([1, 2]) == [10, 20]
    prefetcher.expect([-1])
    assert prefetcher.get([1, 2]) == [10, 20]
    assert prepared == [(1, False), (2, False), (-1, False), (2, True)]
    prefetcher.expect([-1])
    with pytest.raises(DataError, match="missing"):
        prefetcher.get([-1])
    prefetcher.close()


@pytest.mark.parametrize("method", ["byFile", "byList", "bySpecified", "random"])
def test_a_playlist_knows_its_previous_items(method):
    playlist = Playlist(7, method, [1, 0, 5], [4, 0, 9], return_to_start=True, seed=5)
    for _ in range(20):
        shown = playlist.indices()
        playlist.advance()
        assert playlist.previous().indices() == shown
