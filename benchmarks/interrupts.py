"""Measures Ctrl-C latency in large fits, as the longest interval between signal handler calls.

Each fit is interrupted after ten seconds, which also times the shutdown of its threads. Pass case
names to run only those. Requires about 8 GB of memory.
"""

import contextlib
import signal
import sys
import time

import numpy as np

import boostcore

SECONDS = 10


def create_cases():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5_000_000, 28), np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(len(X))
    labels = (np.abs(y[:2_000_000]) * 1000).astype(int) % 100
    category_values, wide = rng.integers(50_000, size=(len(X), 4)), X.reshape(200_000, -1)
    return {
        "default": (boostcore.BoostRegressor(), X, y),
        "leaves": (boostcore.LGBMRegressor(n_estimators=2, num_leaves=4096), X, y),
        "classes": (boostcore.XGBClassifier(max_depth=1), X[: len(labels)], labels),
        "tree_per_thread": (boostcore.LGBMClassifier(num_leaves=4096), wide, labels[: len(wide)]),
        "shared_tree": (boostcore.CatBoostClassifier(depth=2), X[: len(labels)], labels),
        "statistics": (
            boostcore.CatBoostRegressor(3, 1.0, cat_features=range(4)),
            category_values,
            y,
        ),
        "ordered": (boostcore.CatBoostRegressor(1, boosting_type="Ordered"), X, y),
        "adaboost": (boostcore.AdaBoostClassifier(n_estimators=1), X[: 10**6], labels[: 10**6]),
    }


def measure_max_latency(model, X, y):
    times = [time.monotonic()]

    def handle(*_):
        times.append(time.monotonic())
        if times[-1] - times[0] > SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    with contextlib.suppress(KeyboardInterrupt):
        model.fit(X, y)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*times, time.monotonic()]).max()


if __name__ == "__main__":
    all_cases = create_cases()
    for name in sys.argv[1:] or all_cases:
        print(f"{name}: {measure_max_latency(*all_cases[name]):.2f} s", flush=True)
