"""Learn features from clips in which a camera pans over photographs. They become moving edges.

Usage: python video.py [PICTURE.png]. Each column of the picture is a feature, with its four frames from the top.
"""

import sys

import numpy as np
from PIL import Image

import petapy
from petapy import shipped

files = sorted((shipped.FOLDER / "data" / "photos128").glob("*.png"))
photos = [np.asarray(Image.open(file).convert("L"), float) for file in files]
random = np.random.default_rng(0)


def pan(photo):
    """Eight frames, which move by a pixel each."""
    start, step = random.integers(8, 88, 2), random.permutation([0, random.choice([-1, 1])])
    return [photo[y : y + 32, x : x + 32] for y, x in start + np.outer(range(8), step)]


clips = np.array([pan(photo) for photo in photos * 16])
coder = petapy.SparseCoder(
    24, patch=(4, 8, 8), stride=(4, 2, 2), threshold=2, preprocess="whiten", random_state=0
).fit(clips)
features = coder.components_[np.argsort(-coder.usage_), ..., 0]
print(
    f"The energy fell from {coder.history_['energy'][0]:.0f} to {np.mean(coder.history_['energy'][-20:]):.0f}"
)

grey = 127.5 + 127.5 * features / np.abs(features).max(axis=(1, 2, 3), keepdims=True)
framed = np.pad(grey, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=255)
mosaic = np.hstack([np.vstack(frames) for frames in framed]).repeat(3, axis=0).repeat(3, axis=1)
picture = sys.argv[1] if len(sys.argv) > 1 else "video.png"
Image.fromarray(mosaic.round().astype(np.uint8)).save(picture)
print(f"Wrote {picture}")
