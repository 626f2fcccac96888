"""Compares AdaBoost's speed in boostcore and scikit-learn, at defaults on synthetic data."""

import argparse

from measure import best_seconds
from rich import box
from rich.console import Console
from rich.table import Table
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1

import boostcore

N_COLUMNS = 30
PROBLEMS = {
    "2 classes": lambda n: make_classification(n, N_COLUMNS, n_informative=15, random_state=0),
    "10 classes": lambda n: make_classification(
        n, N_COLUMNS, n_informative=15, n_classes=10, random_state=0
    ),
    "regression": lambda n: make_friedman1(n, N_COLUMNS, noise=1, random_state=0),
}


def time_model(model, X, y) -> tuple[float, float, float]:
    """Fit on half of the rows. Return the fit time, and the other half's predict time and score."""
    half = len(y) // 2
    return (
        best_seconds(lambda: model.fit(X[:half], y[:half])),
        best_seconds(lambda: model.predict(X[half:])),
        model.score(X[half:], y[half:]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000])
    parser.add_argument("--threads", type=int, default=1, help="for boostcore")
    arguments = parser.parse_args()
    headings = ["fit s", "sklearn", "ratio", "predict ms", "sklearn", "ratio", "score", "sklearn"]
    table = Table("problem", "rows", *headings, box=box.MARKDOWN)
    for problem, make in PROBLEMS.items():
        name = "AdaBoostRegressor" if problem == "regression" else "AdaBoostClassifier"
        for n_rows in arguments.rows:
            X, y = make(2 * n_rows)
            fit, predict, score = time_model(
                getattr(boostcore, name)(n_jobs=arguments.threads), X, y
            )
            reference_fit, reference_predict, reference_score = time_model(
                getattr(ensemble, name)(random_state=0), X, y
            )
            table.add_row(
                *(
                    problem,
                    f"{n_rows:,}",
                    f"{fit:.4f}",
                    f"{reference_fit:.3f}",
                    f"{reference_fit / fit:.0f}",
                ),
                *(f"{1e3 * predict:.2f}", f"{1e3 * reference_predict:.1f}"),
                *(f"{reference_predict / predict:.0f}", f"{score:.4f}", f"{reference_score:.4f}"),
            )
    Console(width=120, highlight=False).print(table)


if __name__ == "__main__":
    main()
