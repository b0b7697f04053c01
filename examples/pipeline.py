"""Classify handwritten digits by their sparse codes, in a scikit-learn pipeline.

Usage: python pipeline.py [PICTURE.png]. The picture shows the features that the pipeline learned.
"""

import sys

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import petapy

digits = load_digits()
train, test, train_labels, test_labels = train_test_split(digits.images / 16, digits.target, random_state=0)

coder = petapy.SparseCoder(
    24, patch=4, stride=1, threshold=0.5, pool=("max", 3), output="flat", batch_size=32, random_state=0
)
pipeline = make_pipeline(coder, LogisticRegression(max_iter=1000)).fit(train, train_labels)
accuracy = pipeline.score(test, test_labels)

on_pixels = LogisticRegression(max_iter=1000).fit(train.reshape(-1, 64), train_labels)
baseline = on_pixels.score(test.reshape(-1, 64), test_labels)
print(f"Accuracy: {accuracy:.1%} on codes, {baseline:.1%} on pixels")

features = coder.components_[..., 0]
grey = 127.5 + 127.5 * features / np.abs(features).max(axis=(1, 2), keepdims=True)
mosaic = np.hstack(np.pad(grey, [(0, 0), (0, 0), (0, 1)], constant_values=255))
picture = sys.argv[1] if len(sys.argv) > 1 else "pipeline.png"
Image.fromarray(mosaic.repeat(5, axis=0).repeat(5, axis=1).round().astype(np.uint8)).save(picture)
print(f"Wrote {picture}")
