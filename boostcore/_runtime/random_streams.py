"""Identifies the independent streams of random numbers."""

import enum


class RandomStream(enum.IntEnum):
    """The purpose that is hashed into an RNG key. Changing a value changes the models."""

    BIN_SAMPLE = 0
    ROWS = 1
    FEATURES = 2
    LEARNER = 3
    DROPOUT = 4
    ORDER = 5
    SKETCH = 6
    PAIRS = 7
    FOLDS = 8
    BOOSTER = 9
