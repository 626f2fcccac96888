"""Training objectives: target checks, init scores, gradients, leaf renewal and links.

Scores, gradients, hessians and offsets have shape (n_outputs, n_rows). Scores include the offsets.
"""

from boostcore._objectives.base import Objective
from boostcore._objectives.classification import CrossEntropy, Exponential, LogLoss
from boostcore._objectives.custom import CustomObjective
from boostcore._objectives.first_order import FirstOrder
from boostcore._objectives.ranking import LambdaRank, Pairwise
from boostcore._objectives.regression import SquaredError, SquaredLogError
from boostcore._objectives.robust import (
    AbsoluteError,
    Huber,
    PseudoHuber,
    Quantile,
    SmoothedAbsoluteError,
)
from boostcore._objectives.tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "AbsoluteError",
    "CrossEntropy",
    "CustomObjective",
    "Exponential",
    "FirstOrder",
    "Gamma",
    "Huber",
    "LambdaRank",
    "LogLoss",
    "Objective",
    "Pairwise",
    "Poisson",
    "PseudoHuber",
    "Quantile",
    "SmoothedAbsoluteError",
    "SquaredError",
    "SquaredLogError",
    "Tweedie",
]
