"""Reruns Wu and Nagahashi's (2015) comparison of six AdaBoost variants on 25 binary data sets.

Prints Markdown tables, and draws the margin curves of the German credit data.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from matplotlib import pyplot
from sklearn.model_selection import StratifiedKFold

from boostcore import AdaBoostClassifier, plot

# KEEL's copies of 21 real sets, and of four that are enumerated or generated.
SETS = [
    "australian",
    "bands",
    "breast",
    "bupa",
    "chess",
    "crx",
    "german",
    "haberman",
    "heart",
    "housevotes",
    "ionosphere",
    "magic",
    "mammographic",
    "monk-2",
    "mushroom",
    "phoneme",
    "pima",
    "saheart",
    "sonar",
    "spambase",
    "tic-tac-toe",
    "titanic",
    "twonorm",
    "wdbc",
    "wisconsin",
]
VARIANTS = ["real", "gentle", "modest", "parameterized", "margin_pruning", "penalized"]
SPLITS = [1, 2, 3]
ROUNDS = [10, 50, 200, 500, 800]
MARGIN_PANELS = [(1, 200), (2, 200), (3, 10), (3, 100), (3, 1000)]  # splits and rounds


def iterate_folds(name: str, seed: int):
    """Yield training and test sets. String columns are categorical."""
    X, y = tasks.keel(name)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
        yield (X.iloc[train], y.iloc[train].to_numpy()), (X.iloc[test], y.iloc[test].to_numpy())


def fit(variant: str, n_splits: int, n_rounds: int, train) -> AdaBoostClassifier:
    model = AdaBoostClassifier(
        algorithm=variant,
        criterion="misclassification",
        n_estimators=n_rounds,
        max_splits=n_splits,
        max_bins=65535,
    )
    return model.fit(*train)


def measure(name: str, seed: int):
    for (train, test), variant, n_splits in itertools.product(
        iterate_folds(name, seed), VARIANTS, SPLITS
    ):
        for n_rounds in ROUNDS:
            model = fit(variant, n_splits, n_rounds, train)
            margins = model.margins(*train)
            yield {
                "set": name,
                "variant": variant,
                "CART": n_splits,
                "rounds": n_rounds,
                "test": 1 - model.score(*test),
                "train": 1 - model.score(*train),
                "margin": np.quantile(margins, 0.1),
                "median": np.median(margins),
            }


def print_table(title: str, table: pd.DataFrame, digits: int) -> None:
    table = table.reset_index()
    print(f"\n{title}\n\n| {' | '.join(map(str, table.columns))} |\n|{'---|' * table.shape[1]}")
    for row in table.itertuples(index=False):
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")


def print_report(results: pd.DataFrame) -> None:
    test, train, margin, median = (
        results.pivot_table(name, ["CART", "rounds", "set"], "variant")[VARIANTS].round(12)
        for name in ["test", "train", "margin", "median"]
    )

    def by_setting(table: pd.DataFrame):
        return table.groupby(["CART", "rounds"])

    print_table("Mean test error", by_setting(test).mean(), 4)
    print_table(
        "Summed test error less Gentle's", by_setting(test.sub(test.gentle, axis=0)).sum(), 3
    )
    print_table(
        "Sets where it is best (ties count)", by_setting(test.eq(test.min(axis=1), axis=0)).sum(), 0
    )
    print_table("Sets where it beats Gentle", by_setting(test.lt(test.gentle, axis=0)).sum(), 0)
    print_table("Mean training error", by_setting(train).mean(), 4)
    print_table("Mean 10th percentile of the training margins", by_setting(margin).mean(), 3)
    print_table("Mean median of the training margins", by_setting(median).mean(), 3)
    differs = (test.nunique(axis=1) > 1) & (margin.nunique(axis=1) > 1)
    agreement = margin[differs].corrwith(-test[differs], axis=1, method="spearman")
    print_table(
        "Rank correlation of margin and accuracy", by_setting(agreement).mean().unstack(), 2
    )
    print_table("Test error, CART-1, 200 rounds", test.loc[1, 200], 4)


def plot_margins(path: Path, seed: int) -> None:
    train, test = next(iterate_folds("german", seed))
    figure, axes = pyplot.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    *margin_axes, error_ax = axes.flat
    for variant in VARIANTS:
        for ax, (n_splits, n_rounds) in zip(margin_axes, MARGIN_PANELS, strict=True):
            model = fit(variant, n_splits, n_rounds, train)
            label = variant if ax is margin_axes[0] else None
            plot.margin_distribution(model, *train, label=label, ax=ax)
            ax.set_title(f"CART-{n_splits}, {n_rounds} rounds")
        plot.error_by_round(model, *test, ax=error_ax).set_title("CART-3, test error")
    figure.savefig(path, dpi=80)


def report_resampling() -> None:
    X, y = tasks.keel("pima")
    booster = AdaBoostClassifier(algorithm="resample", n_estimators=10)
    stages = [
        list(booster.set_params(random_state=s).fit(X, y).staged_score(X, y)) for s in range(20)
    ]
    scores = pd.DataFrame(stages).iloc[:, [0, -1]].set_axis(["one tree", "ten trees"], axis=1)
    print_table(
        "Resampling booster, training accuracy on Pima", scores.agg(["mean", "min", "max"]), 4
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, default=Path("german-margins.png"))
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    arguments = parser.parse_args()
    start = time.perf_counter()
    results = pd.DataFrame([row for name in SETS for row in measure(name, arguments.seed)])
    print_report(results)
    german = results[(results.set == "german") & (results.CART == 3)]
    print_table(
        "German credit, CART-3", german.pivot_table("test", "rounds", "variant")[VARIANTS], 4
    )
    report_resampling()
    plot_margins(arguments.figure, arguments.seed)
    print(f"\nThe study took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
