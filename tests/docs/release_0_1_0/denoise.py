"""Learn a dictionary from seven photographs, and remove the noise from an eighth.

Usage: python denoise.py [PICTURE.png]. The picture shows the original, the noisy and the denoised photograph.
"""

import sys

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import petapy
from petapy import shipped

NOISE = 25  # the standard deviation, in levels of 255


def psnr(image, original):
    return 10 * np.log10(255**2 / np.mean((image.clip(0, 255) - original) ** 2))


def blurred(image):
    """A broad blur holds hardly any noise, so only the detail beyond it is coded."""
    return gaussian_filter(image, (3, 3, 0))


files = sorted((shipped.FOLDER / "data" / "photos128").glob("*.png"))
original, *others = (np.asarray(Image.open(file).convert("RGB"), float) for file in files)
noisy = original + np.random.default_rng(0).normal(0, NOISE, original.shape)

coder = petapy.SparseCoder(n_features=64, random_state=0).fit([photo - blurred(photo) for photo in others])

# Noise drives a feature by about its own deviation, so a threshold somewhat above that leaves it out.
coder.set_params(threshold=1.4 * NOISE / coder.scale_)
codes = coder.transform([noisy - blurred(noisy)])
denoised = blurred(noisy) + coder.inverse_transform(codes)[0]

before, after = psnr(noisy, original), psnr(denoised, original)
print(f"{np.mean(codes != 0):.1%} of the code is active")
print(f"PSNR: {before:.1f} dB with noise, {after:.1f} dB denoised, a gain of {after - before:.1f} dB")

picture = sys.argv[1] if len(sys.argv) > 1 else "denoised.png"
Image.fromarray(np.hstack([original, noisy, denoised]).clip(0, 255).round().astype(np.uint8)).save(picture)
print(f"Wrote {picture}")
