"""Train a classifier of noisy digits through a sparse code, and compare it with one whose features stay random.

Usage: python torch_classifier.py [FIGURE.png]. It needs PyTorch and scikit-learn.
"""

import sys

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import nn

from petapy.torch import SparseCoding2d

EPOCHS, TRAINING_IMAGES = 8, 1280

torch.manual_seed(0)
digits = load_digits()
order = torch.randperm(len(digits.target))
images = torch.tensor(digits.images, dtype=torch.float32)[order, None]
images = (images - images.mean()) / images.std() + 0.3 * torch.randn_like(images)
labels = torch.tensor(digits.target)[order]


def train(learn_features):
    """The features, and the accuracy on unseen digits after each epoch."""
    torch.manual_seed(1)
    coding = SparseCoding2d(1, 8, patch=6, stride=4, threshold=0.5).requires_grad_(learn_features)
    model = nn.Sequential(coding, nn.Flatten(), nn.Linear(8 * 2 * 2, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    accuracies = []
    for _ in range(EPOCHS):
        for batch in torch.randperm(TRAINING_IMAGES).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            coding.normalize_weight()
        with torch.no_grad():
            guesses = model(images[TRAINING_IMAGES:]).argmax(1)
        accuracies.append((guesses == labels[TRAINING_IMAGES:]).float().mean().item())
    return coding.weight.detach(), accuracies


_, frozen = train(learn_features=False)
features, trained = train(learn_features=True)
print(
    f"Accuracy on unseen digits: {frozen[-1]:.1%} with random features, {trained[-1]:.1%} with trained ones"
)

figure = Figure(figsize=(8, 2.8), layout="constrained")
left, right = figure.subfigures(1, 2)
curves = left.add_subplot(xlabel="Epoch", ylabel="Accuracy on unseen digits")
curves.plot(range(1, EPOCHS + 1), trained, label="Trained features")
curves.plot(range(1, EPOCHS + 1), frozen, "--", label="Random features")
curves.legend()
right.suptitle("Trained features")
for axes, feature in zip(right.subplots(2, 4).flat, features, strict=True):
    axes.imshow(feature[0].numpy(), cmap="gray")
    axes.axis("off")
picture = sys.argv[1] if len(sys.argv) > 1 else "torch_classifier.png"
figure.savefig(picture)
print(f"Wrote {picture}")
