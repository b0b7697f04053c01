"""Convolutional sparse coding, as a scikit-learn transformer."""

import logging
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from petapy.api.coding import dictionaries, runs
from petapy.api.coding.estimator import not_fitted
from petapy.api.coding.fitting import DictionaryLearner
from petapy.api.coding.items import batches_of_one_shape, finite, numeric, with_channels
from petapy.api.coding.lca_pytorch import read_lca_pytorch
from petapy.api.coding.pooling import in_form, joined
from petapy.api.coding.preparing import Prepared, prepared
from petapy.api.coding.solver import Solver
from petapy.api.coding.tiling import Shape, Tiling, axes_of, lengths
from petapy.errors import DataError

log = logging.getLogger("petapy")

_SUSPICIOUS_SCALE = 50
_GRID_NAMES = {1: "times", 2: "rows, columns", 3: "times, rows, columns"}


class _Encoded(NamedTuple):
    """A batch of items that came in one `shape`."""

    shape: Shape
    items: list[Prepared]
    codes: np.ndarray
    solver: Solver

    def decoded(self) -> Iterator[tuple[Prepared, np.ndarray]]:
        return zip(self.items, self.solver.decode(self.codes, self.items[0].values.shape[:-1]), strict=True)


class SparseCoder(DictionaryLearner):
    """Learns a dictionary of features, and describes signals, images or clips as sparse sums of them.

    An image's code minimises |image - reconstruction|^2 / 2 + threshold * |code|_1. Images are
    (n, height, width[, channels]), and codes (n, rows, columns, n_features), with a row for each stride.

    Args:
        n_features: the number of features.
        patch: a feature's size: a number or (height, width). (time,) codes signals of (n, time[, channels]),
            and (time, height, width) clips of (n, time, height, width[, channels]).
        stride: the features' spacing: a number, or one for each axis.
        threshold: higher gives a sparser code. It applies to the normalised data.
        positive: allow no negative coefficients.
        normalize: "dataset" uses the mean and deviation seen while fitting, and `inverse_transform` undoes it.
            "image" gives each item mean 0 and deviation 1, "mean" and "deviation" do half of that, and "range"
            makes it span 0 to 1. None takes the values as they are.
        preprocess: a filter before the normalisation: "highpass", "whiten" or "contrast".
        pad: "same" gives a position for each stride, and "valid" keeps the features inside the data.
        transfer: "soft", or "hard" for the code on which an LCA with a hard threshold settles.
        tau: the time constant of that LCA.
        pool: "mean" or "max" over the whole code, a number of regions along each axis, or such as ("max", 2).
        output: "grid", or a row for each item: "flat" in an array, "sparse" in a SciPy CSR array.
        dictionary: the features to start from: (n_features, *patch[, channels]), or a weight file.
        n_updates: the dictionary updates that `fit` makes. 0 keeps the dictionary as it is.
        batch_size: the crops in one update, and the most items that are encoded at once.
        learning_rate: how far a feature moves at first. By default 0.3, or 0.05 from a `dictionary`.
        tol: a code is finished when no coefficient's slope is above this fraction of the threshold.
        max_steps: the most iterations spent on one item.
        random_state: a seed or NumPy generator, for the first features and the crops.
        backend: where to compute, as in `petapy.load`.
        threads: the number of threads. By default, one for each core that the process may use.
        progress: whether learning shows a bar. By default it does on a terminal.

    Attributes:
        components_: the dictionary, (n_features, *patch, channels).
        mean_: each channel's mean.
        scale_: the standard deviation about those means.
        image_shape_: the shape of the first item that was fitted.
        n_updates_: the updates so far.
        history_: for each update, the mean "energy" of its crops, and the "active" share of their codes.
        usage_: for each feature, the share of positions at which it was active in the latest updates.
    """

    @classmethod
    def from_dictionary(cls, dictionary: Any, **parameters: Any) -> Self:
        """A coder that is ready to encode, from an array or a weight file.

        A run's file brings that run's settings. Otherwise the coder normalises each item.
        A `patch` or a `stride` for each axis says how many axes the features have.
        """
        name = "patch" if "patch" in parameters else "stride"
        is_told = name == "patch" or isinstance(parameters.get(name), tuple | list)
        axes = axes_of(parameters[name], name) if is_told else None
        if dictionaries.is_path(dictionary):
            member, weights = dictionaries.weights_in_file(dictionary)
            return cls._from_weights(weights, runs.parameters_beside(member, weights, parameters), parameters)
        features = dictionaries.as_dictionary(dictionary, axes)
        if "patch" not in parameters:
            dictionaries.refuse_other_orders(features)
        implied: dict[str, Any] = {
            "n_features": len(features),
            "patch": features.shape[1:-1],
            "normalize": "image",
        }
        coder = cls(dictionary=features, **(implied | parameters))
        coder.components_ = coder._features()
        return coder

    @classmethod
    def from_run(cls, folder: str | os.PathLike[str], name: str | None = None, **parameters: Any) -> Self:
        """A coder that is ready to encode, with a run's newest weights, stride, threshold and normalisation.

        If the run has several dictionaries, give the `name` of one.
        """
        return cls._from_weights(*runs.read_run(folder, name, parameters), parameters)

    @classmethod
    def _from_weights(cls, weights: Any, recorded: dict[str, Any], given: dict[str, Any]) -> Self:
        patch = lengths("patch", given["patch"], axes_of(given["patch"])) if "patch" in given else None
        features = dictionaries.last_features(weights, patch)
        if "stride" in recorded and patch:
            recorded["stride"] = (patch[0], *recorded["stride"])[-len(patch) :]
        return cls.from_dictionary(features, **({"patch": features.shape[1:-1]} | recorded | given))

    @classmethod
    def from_lca_pytorch(cls, source: Any, **parameters: Any) -> Self:
        """A coder from an LCAConv1D, 2D or 3D. For its state dict or weights alone, give stride and threshold too."""
        dictionary, implied = read_lca_pytorch(source, parameters)
        return cls.from_dictionary(dictionary, **(implied | parameters))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the dictionary as a PVP file, for `initWeightsFile`. A clip's frames become channels."""
        self._require_features()
        dictionaries.write_dictionary(path, self._features())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def fit_transform(self, X: Any, y: Any = None, mask: Any = None) -> Any:
        if isinstance(X, Iterator):
            raise DataError("fit_transform reads the images twice, which a generator does not allow")
        return self.fit(X, mask=mask).transform(X, mask)

    def transform(self, X: Any, mask: Any = None) -> Any:
        """The codes of items of one size, as float32. `mask` is true where the data are known."""
        if codes := list(self.transform_batches(X, mask)):
            return joined(codes)
        tiling = self._settings().tiling
        grid = tiling.grid(getattr(X, "shape", (0, *tiling.patch))[1 : tiling.axes + 1])
        return in_form(np.empty((0, *grid, len(self._features())), np.float32), self._pooling(), self.output)

    def transform_batches(self, X: Any, mask: Any = None) -> Iterator[Any]:
        """The codes a few at a time, in order, for data larger than memory or of mixed sizes."""
        for batch in self._encoded(X, mask):
            yield in_form(batch.codes, self._pooling(), self.output)

    def reconstruct(self, X: Any, mask: Any = None) -> np.ndarray | list[np.ndarray]:
        """The data as their codes describe them, also where they are hidden, in their own shape and units.

        Items of mixed sizes give a list.
        """
        results = [
            item.restore(estimate).astype(np.float32).reshape(batch.shape)
            for batch in self._encoded(X, mask)
            for item, estimate in batch.decoded()
        ]
        if not results:
            return np.empty(getattr(X, "shape", 0), np.float32)
        return np.stack(results) if len({result.shape for result in results}) == 1 else results

    def inverse_transform(self, X: Any, size: int | Shape | None = None) -> np.ndarray:
        """The data that codes describe, as float32, and still filtered if there is a `preprocess`.

        A code does not say how far its image reached into the last stride. `size`, (height, width), does.
        By default it is that of the fitted images if that fits, and otherwise a whole number of strides.
        """
        features, settings = self._fitted_dictionary(), self._settings()
        codes, size = self._codes_and_size(X, size, settings.tiling, len(features))
        mean, scale = self._fitted_levels()
        data = np.empty((len(codes), *size, features.shape[-1]), np.float32)
        count, solver = self._batch_size(math.prod(codes.shape[1:])), Solver(settings, features, self)
        for first in range(0, len(codes), count):
            decoded = solver.decode(finite(codes[first : first + count], "codes"), size)
            data[first : first + count] = decoded * scale + mean
        return data[..., 0] if len(getattr(self, "image_shape_", ())) == len(size) else data

    def _codes_and_size(self, X: Any, size: Any, tiling: Tiling, features: int) -> tuple[np.ndarray, Shape]:
        if self.pool is not None:
            raise ValueError("pooled codes cannot be decoded: use reconstruct, or set pool to None")
        codes, axes = numeric(X.toarray() if hasattr(X, "toarray") else X, "codes"), tiling.axes
        fitted = getattr(self, "image_shape_", (0,) * axes)[:axes]
        size = None if size is None else lengths("size", size, axes)
        if codes.ndim == 2 and codes.shape[1] == math.prod(grid := tiling.grid(size or fitted)) * features:
            codes = codes.reshape(len(codes), *grid, features)
        if codes.ndim != axes + 2 or codes.shape[-1] != features or 0 in codes.shape[1:]:
            hint = ". Flat codes need the size of their data" if codes.ndim == 2 else ""
            raise DataError(
                f"codes must have the shape (n, {_GRID_NAMES[axes]}, {features}), not {codes.shape}{hint}"
            )
        grid = codes.shape[1:-1]
        size = size or (fitted if tiling.grid(fitted) == grid else tiling.covered(grid))
        if (needed := tiling.grid(size)) != grid:
            raise DataError(f"data of {' x '.join(map(str, size))} have a code of {needed}, not {grid}")
        return codes, size

    def score(self, X: Any, y: Any = None, mask: Any = None) -> float:
        """Minus the mean energy of the codes: at one threshold, a better dictionary scores higher."""
        energy, count = 0.0, 0
        for batch in self._encoded(X, mask):
            errors = (np.ma.filled(item.values - estimate, 0) for item, estimate in batch.decoded())
            energy += sum(np.square(error).sum() for error in errors) / 2 + self._settings().cost(batch.codes)
            count += len(batch.codes)
        if not count:
            raise DataError("there are no images to score")
        return -float(energy) / count

    def _encoded(self, X: Any, mask: Any) -> Iterator[_Encoded]:
        features, settings, levels = self._fitted_dictionary(), self._settings(), self._fitted_levels()
        axes, solver = settings.tiling.axes, Solver(settings, features, self)

        def batch_size(shape: Shape) -> int:
            return self._batch_size(math.prod(settings.tiling.grid(shape[:axes])) * len(features))

        warned: set[str] = set()
        for batch in batches_of_one_shape(self._items(X, mask), batch_size):
            items = [prepared(with_channels(x, axes), self.preprocess, self.normalize, levels) for x in batch]
            values = [item.values for item in items]
            codes, has_converged = solver.encode(values)
            for doubt in set(self._doubts(values, has_converged)) - warned:
                log.warning("%s", doubt)
                warned.add(doubt)
            yield _Encoded(batch[0].shape, items, codes, solver)

    def _doubts(self, items: list[np.ndarray], has_converged: np.ndarray) -> Iterator[str]:
        if not has_converged.all():
            yield f"some codes had not converged after {self.max_steps} steps: raise max_steps or tol"
        if self.normalize != "dataset":
            return
        deviation = np.mean([np.ma.filled(x.reshape(-1, x.shape[-1]).std(axis=0), 0) for x in items])
        if deviation > _SUSPICIOUS_SCALE or 0 < deviation * _SUSPICIOUS_SCALE < 1:
            yield "these images' contrast is far from that of the fitted ones: are both 0 to 1, or both 0 to 255?"

    def _fitted_levels(self) -> tuple[Any, float]:
        return (self.mean_, self.scale_) if self.normalize == "dataset" else (0.0, 1.0)

    def _require_features(self) -> None:
        if not self._has_features():
            raise not_fitted("this SparseCoder has no dictionary yet: call fit first")

    def _fitted_dictionary(self) -> np.ndarray:
        self._require_features()
        if self.normalize == "dataset" and not hasattr(self, "mean_"):
            raise not_fitted(
                'normalize="dataset" needs the mean of some images: call fit, or use "image" or None'
            )
        return self._features()
