"""Learn a dictionary from seven photographs, and fill in an eighth that has lost half of its pixels.

Usage: python inpaint.py [PICTURE.png]. The picture shows the original, what is left of it, and the result.
"""

import sys

import numpy as np
from PIL import Image

import petapy
from petapy import shipped

files = sorted((shipped.FOLDER / "data" / "photos128").glob("*.png"))
original, *others = (np.asarray(Image.open(file).convert("RGB"), float) for file in files)
known = np.random.default_rng(0).random(original.shape[:2]) < 0.5
damaged = original * known[..., None]

coder = petapy.SparseCoder(n_features=64, stride=1, preprocess="highpass", random_state=0).fit(others)

# The known pixels are exact, so a low threshold lets the code follow them closely.
estimate = coder.set_params(threshold=0.05).reconstruct([damaged], mask=known)[0]
filled = np.where(known[..., None], damaged, estimate.clip(0, 255))
print(f"PSNR: {10 * np.log10(255**2 / np.mean((filled - original) ** 2)):.1f} dB")

picture = sys.argv[1] if len(sys.argv) > 1 else "inpainted.png"
Image.fromarray(np.hstack([original, damaged, filled]).round().astype(np.uint8)).save(picture)
print(f"Wrote {picture}")
