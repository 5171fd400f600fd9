"""Count the errors of dense and of convolutional features on digits that are shifted in their frame.

    python benchmarks/convolution.py [--seeds 3]

The 8 x 8 digits that come with scikit-learn (Alpaydin and Kaynak, UCI) are each put into a 12 x 12 frame, up
to two pixels off centre in each direction. Two thirds of them train. The figures are means over the seeds.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skbayes import FeatureGPClassifier
from skbayes.features import NeuralFeatures


def shifted_digits(seed: int) -> tuple[np.ndarray, np.ndarray]:
    digits = load_digits()
    corners = np.random.default_rng(seed).integers(5, size=(len(digits.images), 2))
    frames = np.zeros((len(corners), 12, 12))
    for frame, image, (top, left) in zip(frames, digits.images, corners, strict=True):
        frame[top : top + 8, left : left + 8] = image
    return frames.reshape(len(frames), -1), digits.target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    runs = defaultdict(list)
    for seed in range(parser.parse_args().seeds):
        X, y = shifted_digits(seed)
        X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)
        for name, shape in {"dense": None, "convolution": (12, 12)}.items():
            start = time.process_time()
            model = FeatureGPClassifier(features=NeuralFeatures(input_shape=shape), random_state=seed)
            chances = model.fit(X, y).predict_proba(X_test)
            seconds, errors = time.process_time() - start, np.mean(chances.argmax(axis=1) != y_test)
            runs[name].append((errors, log_loss(y_test, chances), seconds))
    print("layers         errors  log loss  CPU seconds")
    for name, rows in runs.items():
        errors, loss, seconds = np.mean(rows, axis=0)
        print(f"{name:12} {errors:8.1%} {loss:9.3f} {seconds:12.1f}")


if __name__ == "__main__":
    main()
