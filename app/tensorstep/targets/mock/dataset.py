"""The data set: small noisy pictures of four shapes."""

from __future__ import annotations

import numpy as np

CLASSES = ("disc", "frame", "plus", "cross")
IMAGE_SIZE = 12


def draw_shapes(count: int, label_noise: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Images as uint8 [count, 1, size, size], and labels, of which the share `label_noise` is drawn anew."""
    random = np.random.default_rng(seed)
    labels = random.integers(len(CLASSES), size=count)
    centre = (IMAGE_SIZE - 1) / 2 + random.uniform(-1.2, 1.2, (2, count, 1, 1))
    radius = random.uniform(3.0, 4.5, (count, 1, 1))
    y, x = np.abs(np.indices((IMAGE_SIZE, IMAGE_SIZE))[:, None] - centre)
    reach = np.maximum(x, y)
    masks = np.stack(
        [
            np.hypot(x, y) < radius,
            (reach < radius) & (reach > radius - 1.2),
            (reach < radius) & (np.minimum(x, y) < 0.8),
            (reach < radius) & (np.abs(x - y) < 0.9),
        ]
    )
    ink = masks[labels, np.arange(count)] * random.uniform(140, 220, (count, 1, 1))
    images = np.clip(ink + random.normal(30, 15, ink.shape), 0, 255).astype(np.uint8)
    # Some wrong labels keep the loss above zero, so a healthy run's gradients never vanish.
    noisy = random.random(count) < label_noise
    labels[noisy] = random.integers(len(CLASSES), size=int(noisy.sum()))
    return images[:, None], labels.astype(np.int32)
