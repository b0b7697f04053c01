"""Prepare the next items while the simulation runs, and remember the first few."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class Prefetcher(Generic[Key, Item]):
    """Calls `prepare` for the keys that are missing, ahead of need where it can.

    The first `capacity` items are kept for good. Input is read in cycles, in which dropping the oldest
    item would always drop the one that is needed soonest.
    """

    def __init__(self, prepare: Callable[[list[Key]], Iterable[Item]], capacity: int) -> None:
        self._prepare = prepare
        self._capacity = capacity
        self._kept: dict[Key, Item] = {}
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="petapy-input")
        self._ahead: Future[dict[Key, Item]] | None = None

    def expect(self, keys: Sequence[Key]) -> None:
        """Start on the keys that the next `get` will probably ask for."""
        missing = [key for key in dict.fromkeys(keys) if key not in self._kept]
        if missing and self._ahead is None:
            self._ahead = self._worker.submit(self._prepared, missing)

    def _prepared(self, keys: list[Key]) -> dict[Key, Item]:
        return dict(zip(keys, self._prepare(keys), strict=True)) if keys else {}

    def get(self, keys: Sequence[Key]) -> list[Item]:
        ahead, self._ahead = self._ahead, None
        # A failure is met again below, if the item is really wanted.
        ready = ahead.result() if ahead and not ahead.exception() else {}
        ready |= {key: self._kept[key] for key in keys if key in self._kept}
        ready |= self._prepared([key for key in dict.fromkeys(keys) if key not in ready])
        for key in keys:
            if len(self._kept) < self._capacity:
                self._kept[key] = ready[key]
        return [ready[key] for key in keys]

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
