"""Hide three waveforms in a noisy recording of four channels, and find them again.

Usage: python signals.py [FIGURE.png]. The figure shows each waveform over the feature that is most like it.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import fftconvolve

import petapy

random, time = np.random.default_rng(0), np.linspace(-1, 1, 24)[:, None]
atoms = np.stack(
    [np.exp(-4 * time**2) * np.sin(speed * time + random.uniform(0, 6, 4)) for speed in (3, 7, 12)]
)
atoms /= np.linalg.norm(atoms, axis=(1, 2), keepdims=True)
events = (random.random((3, 20_000, 1)) < 0.005) * random.uniform(1, 2, (3, 20_000, 1))
recording = fftconvolve(events, atoms, axes=1).sum(axis=0) + random.normal(0, 0.05, (20_023, 4))

coder = petapy.SparseCoder(6, patch=(32,), stride=1, threshold=0.4, normalize=None, random_state=0)
coder.fit(recording[None])

# A feature may hold its waveform at any shift, so each waveform is compared at all of them.
pieces = np.pad(coder.components_, [(0, 0), (12, 12), (0, 0)])
pieces = np.lib.stride_tricks.sliding_window_view(pieces, (24, 4), axis=(1, 2)).reshape(-1, 24, 4)
likeness = np.einsum("atc,ptc->ap", atoms, pieces)
print("Correlations with the planted waveforms:", likeness.max(axis=1).round(3))

figure = Figure(figsize=(6, 2), layout="constrained")
for plot, atom, found in zip(figure.subplots(1, 3), atoms, pieces[likeness.argmax(axis=1)], strict=True):
    plot.plot(atom + np.arange(4) / 2, color="0.75", linewidth=4)
    plot.plot(found + np.arange(4) / 2, color="C0", linewidth=1)
    plot.set(xlabel="sample", yticks=np.arange(4) / 2, yticklabels=range(4))
figure.supylabel("channel", fontsize="medium")
picture = sys.argv[1] if len(sys.argv) > 1 else "signals.png"
figure.savefig(picture, dpi=80)
print(f"Wrote {picture}")
