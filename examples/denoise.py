"""Learn a dictionary from seven photographs, and remove the noise from an eighth.

Usage: python denoise.py [PICTURE.png]. The picture shows the original, the noisy and the denoised photograph.
"""

import sys

import numpy as np
from PIL import Image

import petapy
from petapy import shipped

NOISE = 25  # the standard deviation, in levels of 255


def psnr(image, original):
    return 10 * np.log10(255**2 / np.mean((image.clip(0, 255) - original) ** 2))


files = sorted((shipped.FOLDER / "data" / "photos128").glob("*.png"))
original, *others = (np.asarray(Image.open(file).convert("RGB"), float) for file in files)
noisy = original + np.random.default_rng(0).normal(0, NOISE, original.shape)

coder = petapy.SparseCoder(n_features=64, preprocess="highpass", random_state=0).fit(others)

# Noise drives a feature by about its own deviation, so a threshold somewhat above that leaves it out.
denoised = coder.set_params(threshold=1.4 * NOISE / coder.scale_).reconstruct([noisy])[0]

before, after = psnr(noisy, original), psnr(denoised, original)
print(f"PSNR: {before:.1f} dB with noise, {after:.1f} dB denoised, a gain of {after - before:.1f} dB")

picture = sys.argv[1] if len(sys.argv) > 1 else "denoised.png"
Image.fromarray(np.hstack([original, noisy, denoised]).clip(0, 255).round().astype(np.uint8)).save(picture)
print(f"Wrote {picture}")
