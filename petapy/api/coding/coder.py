"""Convolutional sparse coding, as a scikit-learn transformer."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from petapy.api.arguments import pair, positive_number, whole_number
from petapy.api.coding import learning
from petapy.api.coding.dictionaries import as_dictionary, read_lca_pytorch
from petapy.api.coding.estimator import NotFittedError, Transformer
from petapy.api.coding.images import Images, batched, batches_of_one_shape, finite, numeric
from petapy.api.coding.models import SolverSettings
from petapy.api.coding.solver import Solver
from petapy.api.coding.tiling import Shape as Pair
from petapy.api.coding.tiling import Tiling
from petapy.connections.rules.turning import PATIENCE, RATE_FROM_DICTIONARY, RATE_FROM_NOISE, TurningState
from petapy.errors import DataError

log = logging.getLogger("petapy")

# Learning from noise needs only rough codes. Their tolerance is this many times `tol`, up to the second.
_LOOSENING, _LOOSEST = 10, 0.5
# Large images go through in smaller batches, of about this many neurons.
_MOST_NEURONS_AT_ONCE = 1 << 22
_SUSPICIOUS_SCALE = 50


class SparseCoder(Transformer):
    """Learns a dictionary of features, and describes images as sparse sums of them.

    An image's code minimises |image - reconstruction|^2 / 2 + threshold * |code|_1. Images are
    (n, height, width[, channels]), and codes (n, rows, columns, n_features), with a row for each stride.

    Args:
        n_features: the number of features.
        patch, stride: a feature's size and spacing in pixels, each a number or (height, width).
        threshold: higher gives a sparser code. It applies to the normalised images.
        positive: allow no negative coefficients.
        normalize: "dataset" uses the mean and deviation seen while fitting, and `inverse_transform` undoes it.
            "image" gives each image mean 0 and deviation 1. None takes the values as they are.
        dictionary: the features to start from: (n_features, height, width[, channels]), or a weight PVP file.
        n_updates: the dictionary updates that `fit` makes.
        batch_size: the crops in one update, and the most images that are encoded at once.
        learning_rate: how far a feature moves at first. By default 0.3, or 0.05 from a `dictionary`.
        tol: a code is finished when no coefficient's slope is above this fraction of the threshold.
        max_steps: the most iterations spent on one image.
        random_state: a seed or NumPy generator, for the first features and the crops.
        backend, threads: where to compute, as in `petapy.load`.

    Attributes:
        components_: the dictionary, (n_features, height, width, channels).
        mean_, scale_: each channel's mean, and the deviation about those means.
        image_shape_: the shape of the first image that was fitted.
        n_updates_: the updates so far.
    """

    components_: np.ndarray
    mean_: np.ndarray
    scale_: float
    image_shape_: tuple[int, ...]
    n_updates_: int

    def __init__(
        self,
        n_features: int = 128,
        patch: int | Pair = 8,
        stride: int | Pair = 2,
        threshold: float = 0.55,
        *,
        positive: bool = True,
        normalize: Literal["dataset", "image"] | None = "dataset",
        dictionary: Any = None,
        n_updates: int = 200,
        batch_size: int = 8,
        learning_rate: float | None = None,
        tol: float = 0.05,
        max_steps: int = 5000,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.n_features = n_features
        self.patch = patch
        self.stride = stride
        self.threshold = threshold
        self.positive = positive
        self.normalize = normalize
        self.dictionary = dictionary
        self.n_updates = n_updates
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.tol = tol
        self.max_steps = max_steps
        self.random_state = random_state
        self.backend = backend
        self.threads = threads

    @classmethod
    def from_dictionary(cls, dictionary: Any, **parameters: Any) -> Self:
        """A coder that is ready to encode, from an array or a weight PVP file. It normalises each image."""
        features = as_dictionary(dictionary)
        implied: dict[str, Any] = {
            "n_features": len(features),
            "patch": features.shape[1:3],
            "normalize": "image",
        }
        coder = cls(dictionary=features, **(implied | parameters))
        coder.components_ = coder._given_dictionary()
        return coder

    @classmethod
    def from_lca_pytorch(cls, source: Any, **parameters: Any) -> Self:
        """The same from an LCAConv2D. For its state dict or its weights alone, give stride and threshold too."""
        dictionary, implied = read_lca_pytorch(source)
        return cls.from_dictionary(dictionary, **(implied | parameters))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    # Learning.

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn afresh, from `n_updates` batches of random crops.

        An iterable of batches is read to its end, and again until there have been `n_updates`, if it can be.
        """
        images, updates = Images(X, pair("patch", self.patch)), whole_number("n_updates", self.n_updates, 1)
        # A mistake in the data must not cost the dictionary that was there before.
        fresh = type(self)(**self.get_params())
        fresh._learn(images, crops_wanted=updates * self._batch_size() if images.count else None)
        while images.count is None and not isinstance(X, Iterator) and fresh.n_updates_ < updates:
            fresh._learn(images)
        vars(self).update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go on learning, with one pass over the images."""
        self._learn(Images(X, pair("patch", self.patch)))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        if isinstance(X, Iterator):
            raise DataError("fit_transform reads the images twice, which a generator does not allow")
        return self.fit(X).transform(X)

    def _learn(self, images: Images, crops_wanted: int | None = None) -> None:
        settings = self._settings(self.components_.shape[1:3] if hasattr(self, "components_") else self.patch)
        rate = RATE_FROM_NOISE if self.dictionary is None else RATE_FROM_DICTIONARY
        if self.learning_rate is not None:
            rate = positive_number("learning_rate", self.learning_rate)
        if not hasattr(self, "n_updates_"):
            self._seed = learning.seed_from(self.random_state)
        random = np.random.default_rng([self._seed, getattr(self, "n_updates_", 0)])
        batches = batched(self._crops(images, crops_wanted, settings.tiling, random), self._batch_size())
        if (first := next(batches, None)) is None:
            raise DataError("there are no images to learn from")
        if self.dictionary is None:
            settings = replace(settings, tol=max(settings.tol, min(_LOOSENING * settings.tol, _LOOSEST)))
        for crops in itertools.chain([first], batches):
            self._update(settings, crops, rate)
        if not self._heading.any():
            log.warning("no feature responded, so nothing was learned: lower the threshold, or normalise")

    def _crops(
        self, images: Images, wanted: int | None, tiling: Tiling, random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """So many crops, each from another image, or else those of one pass."""
        chosen: Iterable[np.ndarray] = images
        if wanted and images.count:
            chosen = map(
                images.__getitem__, itertools.islice(learning.endless_order(images.count, random), wanted)
            )
        for image in chosen:
            if not hasattr(self, "n_updates_"):
                self._begin_learning(image, random)
            image = _matching(image, self.components_)
            mean, scale = _statistics(image) if self.normalize == "image" else (0.0, 1.0)
            crops = learning.random_crops(image, learning.crop_size(tiling), random)
            for crop in itertools.islice(crops, 1 if wanted else None):
                pixels = finite(crop, "images").astype(np.float64)
                self._count_pixels(pixels)
                yield (pixels - mean) / scale

    def _begin_learning(self, image: np.ndarray, random: np.random.Generator) -> None:
        is_random = not hasattr(self, "components_") and self.dictionary is None
        if not hasattr(self, "components_") and not is_random:
            self.components_ = self._given_dictionary()
        elif is_random:
            count, channels = whole_number("n_features", self.n_features, 1), math.prod(image.shape[2:])
            self.components_ = learning.unit(
                random.normal(size=(count, *pair("patch", self.patch), channels))
            )
        _matching(image, self.components_)
        self.image_shape_, self.n_updates_ = image.shape, 0
        self.mean_, self.scale_ = np.zeros(self.components_.shape[3]), 1.0
        self._pixels, self._squares = 0, 0.0
        self._heading = np.zeros_like(self.components_)
        self._patience = np.full(len(self.components_), 0 if is_random else PATIENCE)

    def _count_pixels(self, pixels: np.ndarray) -> None:
        count, mean = pixels.shape[0] * pixels.shape[1], pixels.mean(axis=(0, 1))
        shift, total = mean - self.mean_, self._pixels + count
        self._squares += float(np.square(pixels - mean).sum() + shift @ shift * self._pixels * count / total)
        self._pixels, self.mean_ = total, self.mean_ + shift * count / total
        self.scale_ = _scale(float(np.abs(self.mean_).max()), math.sqrt(self._squares / (total * len(mean))))

    def _update(self, settings: SolverSettings, crops: list[np.ndarray], rate: float) -> None:
        if self.normalize == "dataset":
            crops = [(crop - self.mean_) / self.scale_ for crop in crops]
        features = as_dictionary(self.components_)
        if self._heading.shape != features.shape:
            self._heading, self._patience = np.zeros_like(features), np.full(len(features), PATIENCE)
        # A pickle of 0.1.0 has no patience.
        patience = getattr(self, "_patience", np.full(len(features), PATIENCE))
        progress = TurningState(self._heading, patience, self.n_updates_)
        self.components_, progress = Solver(settings, features, self).learn(crops, rate, progress)
        self._heading, self._patience, self.n_updates_ = progress

    # Encoding and decoding.

    def transform(self, X: Any) -> np.ndarray:
        """The codes of images of one size, as float32."""
        features = self._fitted_dictionary()
        codes = list(self.transform_batches(X))
        if len({batch.shape[1:] for batch in codes}) > 1:
            raise DataError(
                "the images differ in size, so their codes are not one array: use transform_batches"
            )
        if codes:
            return np.concatenate(codes) if len(codes) > 1 else codes[0]
        grid = self._settings(features.shape[1:3]).tiling.grid(getattr(X, "shape", (0, 0, 0))[1:3])
        return np.empty((0, *grid, len(features)), np.float32)

    def transform_batches(self, X: Any) -> Iterator[np.ndarray]:
        """The codes a few at a time, in order, for data larger than memory or of mixed sizes."""
        for _, codes, _ in self._encoded(X):
            yield codes

    def inverse_transform(self, X: Any, size: int | Pair | None = None) -> np.ndarray:
        """The images that codes describe, as float32.

        A code does not say how far its image reached into the last stride. `size`, (height, width), does.
        By default it is that of the fitted images if that fits, and otherwise a whole number of strides.
        """
        features, codes = self._fitted_dictionary(), numeric(X, "codes")
        if codes.ndim != 4 or codes.shape[3] != len(features) or 0 in codes.shape[1:]:
            raise DataError(
                f"codes must have the shape (n, rows, columns, {len(features)}), not {codes.shape}"
            )
        settings, fitted_shape = self._settings(features.shape[1:3]), getattr(self, "image_shape_", (0, 0, 0))
        tiling, grid = settings.tiling, codes.shape[1:3]
        if size is None:
            size = fitted_shape[:2] if tiling.grid(fitted_shape[:2]) == grid else tiling.covered(grid)
        height, width = pair("size", size)
        if (needed := tiling.grid((height, width))) != grid:
            raise DataError(f"an image of {height} x {width} has a code of {needed}, not {grid}")
        mean, scale = (self.mean_, self.scale_) if self.normalize == "dataset" else (0.0, 1.0)
        images = np.empty((len(codes), height, width, features.shape[3]), np.float32)
        count = self._batch_size(math.prod(codes.shape[1:]))
        solver = Solver(settings, features, self)
        for first in range(0, len(codes), count):
            decoded = solver.decode(finite(codes[first : first + count], "codes"), (height, width))
            images[first : first + count] = decoded[:, :height, :width] * scale + mean
        return images[..., 0] if len(fitted_shape) == 2 else images

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean energy of the images' codes: at one threshold, a better dictionary scores higher."""
        energy, count = 0.0, 0
        for images, codes, solver in self._encoded(X):
            errors = images - solver.decode(codes, images.shape[1:-1])
            energy += np.square(errors).sum() / 2 + self.threshold * np.abs(codes).sum(dtype=np.float64)
            count += len(images)
        if not count:
            raise DataError("there are no images to score")
        return -float(energy) / count

    def _encoded(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray, Solver]]:
        features = self._fitted_dictionary()
        settings = self._settings(features.shape[1:3])
        checked = (finite(_matching(image, features), "images") for image in Images(X, features.shape[1:3]))

        def batch_size(shape: tuple[int, ...]) -> int:
            return self._batch_size(math.prod(settings.tiling.grid((shape[0], shape[1]))) * len(features))

        warned: set[str] = set()
        solver = Solver(settings, features, self)
        for batch in batches_of_one_shape(checked, batch_size):
            images = np.stack([self._normalized(image) for image in batch])
            codes, has_converged = solver.encode(list(images))
            for doubt in set(self._doubts(images, has_converged)) - warned:
                log.warning("%s", doubt)
                warned.add(doubt)
            yield images, codes, solver

    def _doubts(self, images: np.ndarray, has_converged: np.ndarray) -> Iterator[str]:
        if not has_converged.all():
            yield f"some codes had not converged after {self.max_steps} steps: raise max_steps or tol"
        deviation = images.std(axis=(1, 2)).mean()
        is_unlike = deviation > _SUSPICIOUS_SCALE or 0 < deviation * _SUSPICIOUS_SCALE < 1
        if self.normalize == "dataset" and is_unlike:
            yield "these images' contrast is far from that of the fitted ones: are both 0 to 1, or both 0 to 255?"

    def _normalized(self, image: np.ndarray) -> np.ndarray:
        pixels = image.astype(np.float64)
        if self.normalize is None:
            return pixels
        mean, scale = _statistics(pixels) if self.normalize == "image" else (self.mean_, self.scale_)
        return (pixels - mean) / scale

    # Checks.

    def _settings(self, patch: Any) -> SolverSettings:
        if self.normalize not in ("dataset", "image", None):
            raise ValueError(f'normalize must be "dataset", "image" or None, not {self.normalize!r}')
        if not isinstance(self.positive, bool | np.bool_):
            raise TypeError(f"positive must be True or False, not {self.positive!r}")
        tiling = Tiling(pair("patch", patch), pair("stride", self.stride))
        if np.greater(tiling.stride, tiling.patch).any():
            raise ValueError(f"a stride of {self.stride} would leave gaps between patches of {patch}")
        return SolverSettings(
            tiling,
            positive_number("threshold", self.threshold),
            bool(self.positive),
            positive_number("tol", self.tol),
            whole_number("max_steps", self.max_steps, 1),
            self.backend,
            self.threads,
        )

    def _batch_size(self, neurons_each: int = 1) -> int:
        return min(
            whole_number("batch_size", self.batch_size, 1), max(1, _MOST_NEURONS_AT_ONCE // neurons_each)
        )

    def _given_dictionary(self) -> np.ndarray:
        features = as_dictionary(self.dictionary)
        if features.shape[:3] != (self.n_features, *pair("patch", self.patch)):
            raise ValueError(
                f"the dictionary is {features.shape}, so it needs n_features={len(features)} and "
                f"patch={features.shape[1:3]}. SparseCoder.from_dictionary sets those"
            )
        return features

    def _fitted_dictionary(self) -> np.ndarray:
        if not hasattr(self, "components_") and self.dictionary is None:
            raise NotFittedError("this SparseCoder has no dictionary yet: call fit first")
        if self.normalize == "dataset" and not hasattr(self, "mean_"):
            raise NotFittedError(
                'normalize="dataset" needs the mean of some images: call fit, or use "image" or None'
            )
        return as_dictionary(self.components_) if hasattr(self, "components_") else self._given_dictionary()


def _matching(image: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The image with an axis of channels, as many as the features have."""
    image = image if image.ndim == 3 else image[:, :, np.newaxis]
    if image.shape[2] != features.shape[3]:
        raise DataError(f"the dictionary has {features.shape[3]} channels, but an image has {image.shape[2]}")
    return image


def _statistics(image: np.ndarray) -> tuple[float, float]:
    finite(image, "images")
    mean, deviation = float(image.mean(dtype=np.float64)), float(image.std(dtype=np.float64))
    return mean, _scale(mean, deviation)


def _scale(mean: float, deviation: float) -> float:
    """The deviation of a flat image is rounding, which must not be magnified."""
    return deviation if deviation > 1e-12 * abs(mean) else 1.0
