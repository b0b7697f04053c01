"""Train a small shift-convolution network, with petapy.ops alone, to tell which way noisy stripes run.

All its weights are 1 x 1, so only the shifts let it compare a pixel with its neighbours.
"""

import numpy as np

from petapy import ops

SIZE, DIRECTIONS, FEATURES = 16, 4, 27
STEPS, BATCH, LEARNING_RATE, MOMENTUM = 300, 32, 0.03, 0.9
# The features take the nine offsets of a 3 x 3 window in turn.
SHIFTS = np.arange(FEATURES) // 3 % 3 - 1, np.arange(FEATURES) % 3 - 1

random = np.random.default_rng(0)


def stripes(count):
    """Images of shape (count, SIZE, SIZE, 1), and the direction of each."""
    labels = random.integers(DIRECTIONS, size=count)
    angle = labels[:, None, None] * np.pi / DIRECTIONS
    period, phase = random.uniform(4, 8, (count, 1, 1)), random.uniform(0, 2 * np.pi, (count, 1, 1))
    y, x = np.indices((SIZE, SIZE))
    waves = np.sin(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period + phase)
    return random.normal(waves, 0.7)[..., None].astype(np.float32), labels


def initial_parameters():
    def weights(shape, inputs):
        return random.normal(0, np.sqrt(2 / inputs), shape).astype(np.float32)

    return {
        "expand": weights((FEATURES, 1, 1, 1), 1),
        "mix": weights((FEATURES, FEATURES), FEATURES),
        "mix bias": np.zeros(FEATURES, np.float32),
        "vote": weights((FEATURES, DIRECTIONS), FEATURES) / 10,
        "vote bias": np.zeros(DIRECTIONS, np.float32),
    }


def forward(parameters, images):
    """The probability of each direction, and the activities that the gradients need."""
    expanded = ops.conv2d(images, parameters["expand"])
    mixed = np.maximum(ops.shift_conv2d(expanded, parameters["mix"], *SHIFTS, parameters["mix bias"]), 0)
    pooled = ops.pool2d(mixed, size=2, stride=2)
    votes = ops.shift_conv2d(pooled, parameters["vote"], *SHIFTS, parameters["vote bias"])
    scores = ops.pool2d(votes, size=SIZE // 2, stride=1, mode="avg")[:, 0, 0]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True), (expanded, mixed, pooled, votes)


def gradients(parameters, images, labels):
    """The mean cross-entropy, and its gradient for each parameter."""
    probabilities, (expanded, mixed, pooled, votes) = forward(parameters, images)
    truth = np.eye(DIRECTIONS, dtype=np.float32)[labels]
    found = {}
    d_scores = (probabilities - truth)[:, None, None] / len(images)
    d_votes = ops.pool2d_backward(votes, d_scores, size=SIZE // 2, stride=1, mode="avg")
    d_pooled, found["vote"], found["vote bias"] = ops.shift_conv2d_backward(
        pooled, parameters["vote"], *SHIFTS, d_votes
    )
    d_mixed = ops.pool2d_backward(mixed, d_pooled, size=2, stride=2) * (mixed > 0)
    d_expanded, found["mix"], found["mix bias"] = ops.shift_conv2d_backward(
        expanded, parameters["mix"], *SHIFTS, d_mixed
    )
    _, found["expand"], _ = ops.conv2d_backward(images, parameters["expand"], d_expanded)
    return -np.log((probabilities * truth).sum(axis=1)).mean(), found


def main():
    parameters = initial_parameters()
    velocity = {name: np.zeros_like(values) for name, values in parameters.items()}
    test_images, test_labels = stripes(500)
    for step in range(STEPS + 1):
        loss, found = gradients(parameters, *stripes(BATCH))
        if step % 50 == 0:
            guesses = forward(parameters, test_images)[0].argmax(axis=1)
            print(
                f"step {step:3}: loss {loss:.3f}, {np.mean(guesses == test_labels):.0%} of unseen images right"
            )
        for name, gradient in found.items():
            velocity[name] = MOMENTUM * velocity[name] - LEARNING_RATE * gradient
            parameters[name] += velocity[name]


if __name__ == "__main__":
    main()
