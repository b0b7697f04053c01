"""How a SparseCoder learns."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from petapy.api.arguments import positive_number, whole_number
from petapy.api.coding import learning
from petapy.api.coding.items import Items, batched, finite, with_channels
from petapy.api.coding.models import SolverSettings
from petapy.api.coding.parameters import CoderParameters
from petapy.api.coding.preparing import filtered, own_levels, scale_of
from petapy.api.coding.solver import Lesson, Solver
from petapy.api.coding.tiling import Tiling
from petapy.connections.rules.turning import PATIENCE, RATE_FROM_DICTIONARY, RATE_FROM_NOISE, TurningState
from petapy.errors import DataError

log = logging.getLogger("petapy")

# Learning from noise needs only rough codes. Their tolerance is this many times `tol`, up to the second.
_LOOSENING, _LOOSEST = 10, 0.5
# Items that have been read and filtered are kept for their next crop, up to this many values.
_MOST_KEPT = 1 << 25
# `usage_` is a mean over about this many updates.
_USAGE_MEMORY = 20

# An item after the filter, with what to subtract from it and what to divide it by.
_Ready = tuple[np.ndarray, float, float]


class DictionaryLearner(CoderParameters):
    mean_: np.ndarray
    scale_: float
    image_shape_: tuple[int, ...]
    n_updates_: int
    history_: dict[str, list[float]]
    usage_: np.ndarray

    def fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Learn afresh, from `n_updates` batches of random crops. `mask` is true where the data are known.

        An iterable of batches is read to its end, and again until there have been `n_updates`, if it can be.
        """
        # A mistake in the data must not cost the dictionary that was there before.
        fresh = type(self)(**self.get_params())
        items, updates = fresh._items(X, mask), whole_number("n_updates", self.n_updates, 0)
        with self._progress_bar(updates if items.count else None) as bar:
            fresh._learn(items, bar, crops_wanted=updates * self._batch_size() if items.count else 0)
            while items.count is None and not isinstance(X, Iterator) and fresh.n_updates_ < updates:
                fresh._learn(items, bar)
        vars(self).update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Go on learning, with one pass over the data."""
        with self._progress_bar(None) as bar:
            self._learn(self._items(X, mask), bar)
        return self

    def _items(self, X: Any, mask: Any) -> Items:
        return Items(X, self._patch(), self._features().shape[-1] if self._has_features() else None, mask)

    def _progress_bar(self, total: int | None) -> Any:
        """By default it shows on a terminal, after a second."""
        from tqdm import tqdm

        disable = None if self.progress is None else not self.progress
        return tqdm(total=total, unit="update", disable=disable, delay=0 if self.progress else 1)

    def _learn(self, items: Items, bar: Any, crops_wanted: int = 0) -> None:
        settings = self._settings()
        rate = RATE_FROM_NOISE if self.dictionary is None else RATE_FROM_DICTIONARY
        if self.learning_rate is not None:
            rate = positive_number("learning_rate", self.learning_rate)
        if not hasattr(self, "n_updates_"):
            self._seed = learning.seed_from(self.random_state)
        random = np.random.default_rng([self._seed, getattr(self, "n_updates_", 0)])
        batches = batched(self._crops(items, crops_wanted, settings.tiling, random), self._batch_size())
        if (first := next(batches, None)) is None:
            raise DataError("there are no images to learn from")
        if self.n_updates == 0:
            # Reading them is what finds the data's mean and deviation.
            for _ in batches if self.normalize == "dataset" else ():
                pass
            return
        if self.dictionary is None:
            settings = replace(settings, tol=max(settings.tol, min(_LOOSENING * settings.tol, _LOOSEST)))
        for crops in itertools.chain([first], batches):
            self._update(settings, crops, rate)
            bar.set_postfix({name: values[-1] for name, values in self.history_.items()}, refresh=False)
            bar.update()
        if not self._heading.any():
            log.warning("no feature responded, so nothing was learned: lower the threshold, or normalise")

    def _crops(
        self, items: Items, wanted: int, tiling: Tiling, random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """So many crops, each from another item, or else those of one pass."""
        chosen: Iterable[_Ready] = (self._ready(item, tiling, random) for item in items)
        if wanted:
            chosen = itertools.islice(self._in_random_order(items, tiling, random), wanted)
        for item, mean, scale in chosen:
            crops = learning.random_crops(item, learning.crop_size(tiling), random)
            for crop in itertools.islice(crops, 1 if wanted else None) if self.n_updates else [item]:
                values = finite(crop, "the data").astype(np.float64)
                self._count_values(values)
                yield (values - mean) / scale

    def _in_random_order(self, items: Items, tiling: Tiling, random: np.random.Generator) -> Iterator[_Ready]:
        kept: dict[int, _Ready] = {}
        room = _MOST_KEPT
        for index in learning.endless_order(items.count or 0, random):
            ready = kept.get(index) or self._ready(items[index], tiling, random)
            if index not in kept and ready[0].size <= room:
                kept[index], room = ready, room - ready[0].size
            yield ready

    def _ready(self, item: np.ndarray, tiling: Tiling, random: np.random.Generator) -> _Ready:
        shape, item = item.shape, with_channels(item, tiling.axes)
        if not hasattr(self, "n_updates_"):
            self._begin_learning(shape, item.shape[-1], random)
        if item.shape[-1] != len(self.mean_):
            raise DataError(
                f"the dictionary has {len(self.mean_)} channels, but the data have {item.shape[-1]}"
            )
        values = filtered(item, self.preprocess).values
        return values, *own_levels(values, self.normalize)

    def _begin_learning(self, shape: tuple[int, ...], channels: int, random: np.random.Generator) -> None:
        if is_random := not self._has_features():
            count = whole_number("n_features", self.n_features, 1)
            self.components_ = learning.unit(random.normal(size=(count, *self._patch(), channels)))
        self.components_ = self._features()
        self.image_shape_, self.n_updates_ = shape, 0
        self.mean_, self.scale_ = np.zeros(channels), 1.0
        self.history_, self.usage_ = {"energy": [], "active": []}, np.zeros(len(self.components_))
        self._pixels: Any = 0
        self._squares = 0.0
        self._heading = np.zeros_like(self.components_)
        self._patience = np.full(len(self.components_), 0 if is_random else PATIENCE)

    def _count_values(self, values: np.ndarray) -> None:
        axes, known = tuple(range(values.ndim - 1)), ~np.ma.getmaskarray(values)
        count, values = known.sum(axes), np.ma.filled(values, 0)
        mean, total = values.sum(axes) / np.maximum(count, 1), self._pixels + count
        shift, share = mean - self.mean_, count / np.maximum(total, 1)
        self._squares += float(np.square(values - mean).sum(where=known) + shift**2 @ (self._pixels * share))
        self._pixels, self.mean_ = total, self.mean_ + shift * share
        self.scale_ = scale_of(
            float(np.abs(self.mean_).max()), math.sqrt(self._squares / max(total.sum(), 1))
        )

    def _update(self, settings: SolverSettings, crops: list[np.ndarray], rate: float) -> None:
        if self.normalize == "dataset":
            crops = [(crop - self.mean_) / self.scale_ for crop in crops]
        features = self._features()
        if self._heading.shape != features.shape:
            self._heading, self._patience = np.zeros_like(features), np.full(len(features), PATIENCE)
        # A pickle of 0.1.0 has no patience.
        patience = getattr(self, "_patience", np.full(len(features), PATIENCE))
        progress = TurningState(self._heading, patience, self.n_updates_)
        lesson = Solver(settings, features, self).learn(crops, rate, progress)
        self.components_, (self._heading, self._patience, self.n_updates_) = lesson.features, lesson.progress
        self._record(settings, lesson)

    def _record(self, settings: SolverSettings, lesson: Lesson) -> None:
        codes = lesson.codes
        usage = (codes != 0).reshape(-1, codes.shape[-1]).mean(axis=0)
        if len(getattr(self, "usage_", ())) != len(usage):
            self.history_, self.usage_ = {"energy": [], "active": []}, usage
        self.history_["energy"].append((lesson.squared_error / 2 + settings.cost(codes)) / len(codes))
        self.history_["active"].append(float(usage.mean()))
        self.usage_ = self.usage_ + (usage - self.usage_) / min(len(self.history_["active"]), _USAGE_MEMORY)
