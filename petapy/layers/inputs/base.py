"""What the input layers share: when items are loaded, and what a checkpoint holds of that."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.core.random import WORDS
from petapy.core.records import Steps
from petapy.core.schedules import Due, Once, Periodic, Schedule
from petapy.core.state import Numbers, StateEntry
from petapy.datasets.feeding import fed_source
from petapy.datasets.framing import Framed
from petapy.datasets.jitter import Jitter
from petapy.datasets.playlist import Playlist
from petapy.datasets.prefetching import Prefetcher
from petapy.datasets.sources import Fingerprint, Source, array_source
from petapy.datasets.stacking import stacked
from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.ir.ops import Op
from petapy.layers.inputs.mismatches import changed_items, length_mismatch
from petapy.layers.inputs.settings import InputSettings
from petapy.layers.inputs.staging import Rectangle, StagedLayer

# Prepared items are kept up to this size, which spares a small data set from being decoded again.
CACHE_BYTES = 4 << 20
ITEM_OVERHEAD_BYTES = 600


class Shown(NamedTuple):
    """An item's index, this rank's block of its values, and the cells of the window that it covers."""

    item: int
    block: np.ndarray
    covered: Rectangle


class Follower(StagedLayer, abstract=True):
    """Describes the items of an input layer, and adds itself to that layer's `followers`."""

    # False if the activity stays 0 until the first update.
    shows_at_once = True

    def describe(self, items: list[Shown]) -> np.ndarray:
        """The values to stage for this rank's items. It changes no state."""
        raise NotImplementedError


class InputLayer(InputSettings, abstract=True):
    """A subclass says in `open_source` where its items come from."""

    source: Source | None = None
    _is_initialized = False
    # Whether the present source has been compared with those of the other input layers.
    _is_compared = False

    def open_source(self) -> Source | None:
        raise NotImplementedError

    def source_of_frames(self, frames: LazyFrames, origin: str) -> Source:
        return array_source(frames, self.frame_features, origin)

    @property
    def fills_margin(self) -> bool:  # type: ignore[override]
        return self.useInputBCflag or self.padValue != 0

    @cached_property
    def schedule(self) -> Schedule:
        dt = self.context.dt
        return Periodic(self.period, dt, dt) if self.period > 0 else Once(dt, dt)

    @cached_property
    def followers(self) -> list[Follower]:
        return []

    def allocate(self) -> None:
        super().allocate()
        self.framing = self.make_framing()
        self._jitter = self.make_jitter()
        self._loads = 0
        self._timestamps = None
        self._timestamp_lines: list[bytes] = []
        if self.period > 0 and self.writeFrameToTimestamp:
            self._timestamps = self.context.outputs.text(f"timestamps/{self.name}.txt")
        # What a checkpoint said, kept until there is a source to apply it to.
        self._saved_positions: np.ndarray | None = None
        self._saved_seed: int | None = None
        self._saved_loads: int | None = None
        self._saved_fingerprint: Fingerprint | None = None
        # What `prepare_steps` fetched, for this layer and then for each follower.
        self._coming: list[np.ndarray] = []

    def initialize(self) -> None:
        self._is_initialized = True
        try:
            if not self.source and (opened := self.open_source()):
                readers = self.context.local_batch if self.batchMethod in ("byList", "bySpecified") else 1
                self.source = stacked(opened, self.frames, readers)
            self._use(self.source)
            if self.source:
                for remark in self.source.remarks:
                    self.warn_in_run(remark, "inputPath")
                self._load_at_once()
        except DataError as error:
            raise DataError(f"{self.location('inputPath')}: {self.subject}: {error}") from None

    def initialized(self) -> None:
        super().initialized()
        self._compare_lengths()

    def _use(self, source: Source | None) -> None:
        self.close()
        self.source, self._is_compared = source, False
        if source is None:
            return
        if source.is_stream:
            zeros = [0] * self.context.settings.nbatch
            self._playlist = Playlist(source.count, "byFile", zeros, zeros)
        else:
            self._playlist = self.make_playlist(source.count)
        item_bytes = self.staged.field.nbytes // self.context.local_batch + ITEM_OVERHEAD_BYTES
        can_repeat = source.is_constant and self.period > 0
        self._prefetcher = Prefetcher(self._prepare, CACHE_BYTES // item_bytes if can_repeat else 0)

    def _compare_lengths(self) -> None:
        """Not in `feed`, since a program feeds its layers one after the other."""
        if self._is_compared:
            return
        for other in self.context.components.values():
            if (
                isinstance(other, InputLayer)
                and other._is_compared
                and (remark := self._mismatch_with(other))
            ):
                self.warn_in_run(remark, "inputPath")
        self._is_compared = True

    def _mismatch_with(self, other: "InputLayer") -> str | None:
        if not (other.source and self.source) or other.source.is_stream or self.source.is_stream:
            return None
        return length_mismatch(other, self, (other.source.count, self.source.count))

    def files_read(self) -> Iterable[Path]:
        return self.source.files() if self.source else ()

    def close(self) -> None:
        if hasattr(self, "_prefetcher"):
            self._prefetcher.close()

    # Loading.

    def _prepare(self, keys: list[tuple[int, Jitter]]) -> Iterator[Shown]:
        assert self.source
        indices, jitters = zip(*keys, strict=True)
        return map(self._shown, indices, map(self.framing.apply, self.source.read_each(indices), jitters))

    def _shown(self, index: int, framed: Framed) -> Shown:
        window, covered = framed
        if not self.extent.is_split and self.window_margin == self.published.halo:
            return Shown(index, window, covered)
        block = np.zeros(self.staged.shape[1:], np.float32)
        (ny, nx, _), (my, mx) = self.size, self.published.margin
        _, with_margin = self.overlap((slice(0, ny + 2 * my), slice(0, nx + 2 * mx)), (my, mx))
        block[with_margin] = self.padValue
        there, here = self.overlap((slice(0, window.shape[0]), slice(0, window.shape[1])), self.window_margin)
        block[here] = window[there]
        return Shown(index, block, covered)

    def _redraws(self, step: int) -> bool:
        """Whether the next load, in that step, begins by drawing new jitter."""
        number = self._loads if self.jitterChangeIntervalUnit == "displayPeriod" else step
        return self._jitter is not None and number % self.jitterChangeInterval == 0

    def _keys(self, playlist: Playlist, redraws: bool) -> list[tuple[int, Jitter]]:
        indices = playlist.indices()
        jitters = self._jitter.jitters(after_redraw=redraws) if self._jitter else [Jitter()] * len(indices)
        return [(indices[element], jitters[element]) for element in self.context.elements]

    def _fetch(self, playlist: Playlist, redraws: bool) -> list[np.ndarray]:
        """What this layer and then each follower would show. It changes no state."""
        items = self._prefetcher.get(self._keys(playlist, redraws))
        return [np.stack([item.block for item in items]), *(x.describe(items) for x in self.followers)]

    def _show(self, fetched: list[np.ndarray], at_once: bool) -> None:
        self.stage(fetched[0], at_once)
        for follower, values in zip(self.followers, fetched[1:], strict=True):
            follower.stage(values, at_once and follower.shows_at_once)

    def _count_load(self, step: int) -> None:
        if self._jitter and self._redraws(step):
            self._jitter.redraw()
        self._loads += 1

    def _load_at_once(self) -> None:
        self._show(self._fetch(self._playlist, self._redraws(self.context.step)), at_once=True)
        self._count_load(self.context.step)

    def prepare_steps(self, due: Due, times: np.ndarray) -> None:
        if self.schedule not in due or self.source is None or self.period <= 0:
            return
        try:
            self._coming = self._fetch(self._playlist, self._redraws(self.context.step + 1))
        except DataError as error:
            raise DataError(f"{self.subject} at t = {times[0]:.15g}: {error}") from None

    def before_steps(self, due: Due, times: np.ndarray) -> None:
        if self.schedule not in due:
            return
        step = self.context.step + 1
        if self.source is None:
            self.stage(self.context.read(self.published.field.view()), at_once=False)
        elif self.period > 0:
            self._compare_lengths()
            self._show(self._coming, at_once=False)
            self._coming = []
            self._count_load(step)
            self._note_timestamps(float(times[0]))
            self._playlist.advance()
            if self.source.is_constant:
                next_step = step + round(self.period / self.context.dt)
                self._prefetcher.expect(self._keys(self._playlist, self._redraws(next_step)))

    def keeps_activity(self, time: float) -> bool:
        return self.source is None or self.period <= 0 or super().keeps_activity(time)

    def update_ops(self, due: Due) -> list[Op]:
        return super().update_ops(due) if self.period > 0 else self.published.repeat_ops()

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        super().after_steps(due, times)
        self._move_schedule()

    def _move_schedule(self) -> None:
        if isinstance(self.schedule, Periodic):
            self.schedule.last = self.last_update_time

    # The timestamps file.

    def _note_timestamps(self, time: float) -> None:
        assert self.source
        if not (self._timestamps and self._timestamps.path):
            return
        indices = self._playlist.indices()
        first = self.context.elements.start
        for element in range(
            first, first + self.context.local_batch * self.context.ranks.cell.grid.batch_width
        ):
            index = indices[element]
            line = f"[{self.name}] time: {time:.15g}, batch element: {element}, index: {index},"
            self._timestamp_lines.append(line.encode() + os.fsencode(self.source.description(index)) + b"\n")

    def flush(self, steps: Steps) -> None:
        super().flush(steps)
        if self._timestamps and self._timestamp_lines:
            self._timestamps.append([b"".join(self._timestamp_lines)])
            self._timestamp_lines.clear()

    # Checkpoints.

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        name, jitter = self.name, self._jitter
        yield Numbers(
            f"{name}_FrameNumbers",
            np.int32,
            self._positions,
            self._set_positions,
            per_element=True,
            borrowed=True,
        )
        if (source := self.source) and source.is_constant:
            yield Numbers(
                f"{name}_ItemList", np.int64, lambda: source.fingerprint, self._set_fingerprint, optional=True
            )
        if self.batchMethod == "random":
            yield Numbers(f"{name}_RandomSeed", np.uint32, self._next_seed, self._set_next_seed)
        if self._timestamps:
            yield from self._timestamps.state(f"{name}_TimestampState")
        if jitter or self.useInputBCflag:
            yield Numbers(f"{name}_LoadCount", np.int64, lambda: self._loads, self._set_loads, optional=True)
        if jitter:
            yield Numbers(
                f"{name}_Jitter",
                np.int64,
                lambda: jitter.state,
                partial(setattr, jitter, "state"),
                optional=True,
            )

    def _positions(self) -> np.ndarray:
        positions = self._playlist.positions if self.source else self._saved_positions
        return (np.arange(self.context.settings.nbatch) if positions is None else positions)[
            self.context.elements
        ]

    def _set_positions(self, mine: np.ndarray) -> None:
        self._saved_positions = np.concatenate(self.context.ranks.batch.gather_all(mine)).astype(np.int64)
        self._resume()

    def _next_seed(self) -> int:
        seed = self._playlist.seed if self.source else self._saved_seed
        return ((self.first_shuffle_seed if seed is None else seed) + 1) % WORDS

    def _set_next_seed(self, saved: np.ndarray) -> None:
        self._saved_seed = (saved.item() - 1) % WORDS
        self._resume()

    def _set_loads(self, saved: np.ndarray) -> None:
        self._loads = self._saved_loads = saved.item()

    def _set_fingerprint(self, saved: np.ndarray) -> None:
        self._saved_fingerprint = Fingerprint(*saved.tolist())

    def _compare_with_checkpoint(self) -> None:
        source, saved = self.source, self._saved_fingerprint
        if not source or (saved == source.fingerprint if saved else self.context.step == 0):
            return
        if (earlier := source.as_first_released()) and saved in (None, earlier.fingerprint):
            self._use(earlier)
            self._is_compared = True
            self._resume()
        elif saved:
            self.warn_in_run(changed_items(saved.items, source.count), "inputPath")

    def _resume(self) -> None:
        if self.source and self._saved_positions is not None:
            self._playlist.resume(self._saved_positions, self._saved_seed)

    def restored(self) -> None:
        super().restored()
        self._move_schedule()
        self._compare_with_checkpoint()
        # PetaVision's checkpoints hold neither the count of loads nor the margin.
        if self._saved_loads is not None or self.context.step == 0 or not self.source:
            return
        if self.useInputBCflag and self.period > 0:
            saved = self.context.read(self.published.interior())
            self._show(self._fetch(self._playlist.previous(), redraws=False), at_once=True)
            self.context.write(self.published.interior(), saved)
        if self.source.is_constant:
            for layer in [self, *self.followers]:
                layer.restore_margins()

    # For Python programs.

    def feed(self, data: Any, *, resume: bool = False) -> None:
        """Show an array of items, (n, y, x, feature), or an iterable of such batches, from now on.

        The first items show at once, and the next update begins their display period. With `resume`, the
        layer goes on instead from where the checkpoint that it was restarted from had got to in these data.
        """
        size, nbatch = (*self.size[:2], self.frame_features), self.context.settings.nbatch
        source = stacked(fed_source(data, size, nbatch, self.source_of_frames, self.frames), self.frames)
        if not self._is_initialized:
            self.source = source
            return
        self._use(source)
        if resume and self._saved_positions is not None:
            self._resume()
        else:
            self._loads = 0
            self._load_at_once()
            self.context.run([op for layer in [self, *self.followers] for op in layer.published.margin_ops()])
