"""A SparseCoder's parameters, which are checked when they are used."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from petapy.api.arguments import positive_number, whole_number
from petapy.api.coding.dictionaries import as_dictionary, is_path, last_features, weights_in_file
from petapy.api.coding.estimator import Transformer
from petapy.api.coding.models import SolverSettings
from petapy.api.coding.pooling import OUTPUTS, CodePooling
from petapy.api.coding.preparing import NORMALIZATIONS
from petapy.api.coding.tiling import Pad, Shape, Tiling, axes_of, lengths, shape_text
from petapy.datasets.preprocessing import FILTERS

# Large items go through in smaller batches, of about this many neurons.
_MOST_NEURONS_AT_ONCE = 1 << 22


class CoderParameters(Transformer):
    components_: np.ndarray

    def __init__(
        self,
        n_features: int = 128,
        patch: int | Shape = 8,
        stride: int | Shape = 2,
        threshold: float = 0.55,
        *,
        positive: bool = True,
        normalize: Literal["dataset", "image", "mean", "deviation", "range"] | None = "dataset",
        preprocess: Literal["highpass", "whiten", "contrast"] | None = None,
        pad: Pad | tuple[Pad, ...] = "same",
        transfer: Literal["soft", "hard"] = "soft",
        tau: float = 100.0,
        pool: Any = None,
        output: Literal["grid", "flat", "sparse"] = "grid",
        dictionary: Any = None,
        n_updates: int = 200,
        batch_size: int = 8,
        learning_rate: float | None = None,
        tol: float = 0.05,
        max_steps: int = 5000,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        backend: str = "auto",
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_features = n_features
        self.patch = patch
        self.stride = stride
        self.threshold = threshold
        self.positive = positive
        self.normalize = normalize
        self.preprocess = preprocess
        self.pad = pad
        self.transfer = transfer
        self.tau = tau
        self.pool = pool
        self.output = output
        self.dictionary = dictionary
        self.n_updates = n_updates
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.tol = tol
        self.max_steps = max_steps
        self.random_state = random_state
        self.backend = backend
        self.threads = threads
        self.progress = progress

    def _patch(self) -> Shape:
        if hasattr(self, "components_"):
            return self._features().shape[1:-1]
        return lengths("patch", self.patch, axes_of(self.patch))

    def _settings(self) -> SolverSettings:
        _one_of("normalize", self.normalize, NORMALIZATIONS)
        _one_of("preprocess", self.preprocess, (*FILTERS, None))
        _one_of("transfer", self.transfer, ("soft", "hard"))
        _one_of("output", self.output, OUTPUTS)
        self._pooling()
        if not isinstance(self.positive, bool | np.bool_):
            raise TypeError(f"positive must be True or False, not {self.positive!r}")
        return SolverSettings(
            Tiling.checked(self._patch(), self.stride, self.pad),
            positive_number("threshold", self.threshold),
            bool(self.positive),
            positive_number("tol", self.tol),
            whole_number("max_steps", self.max_steps, 1),
            self.backend,
            self.threads,
            positive_number("tau", self.tau) if self.transfer == "hard" else None,
        )

    def _pooling(self) -> CodePooling | None:
        return None if self.pool is None else CodePooling.checked(self.pool, len(self._patch()))

    def _batch_size(self, neurons_each: int = 1) -> int:
        most = max(1, _MOST_NEURONS_AT_ONCE // max(1, neurons_each))
        return min(whole_number("batch_size", self.batch_size, 1), most)

    def _features(self) -> np.ndarray:
        """The fitted ones, or else the given ones."""
        if hasattr(self, "components_"):
            return as_dictionary(self.components_, axes_of(self.patch))
        patch, source = self._patch(), self.dictionary
        if is_path(source):
            source = last_features(weights_in_file(source)[1], patch)
        features = as_dictionary(source, len(patch))
        if features.shape[:-1] != (self.n_features, *patch):
            raise ValueError(
                f"the dictionary is {features.shape}. As {shape_text('n_features', len(patch))}, it needs "
                f"n_features={len(features)} and patch={features.shape[1:-1]}. SparseCoder.from_dictionary sets those"
            )
        return features

    def _has_features(self) -> bool:
        return hasattr(self, "components_") or self.dictionary is not None


def _one_of(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
