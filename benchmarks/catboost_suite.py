"""Compares `CatBoost*` with CatBoost, at their defaults and on one thread."""

import argparse

import at_defaults
import numpy as np
import tasks
from rich import box
from rich.console import Console
from rich.table import Table

REFERENCES = {"plain": "catboost", "ordered": "catboost-ordered"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=tasks.SUITE)
    parser.add_argument("--mode", choices=REFERENCES, default="plain")
    parser.add_argument("--rerun", action="store_true", help="run CatBoost again, and keep that")
    arguments = parser.parse_args()
    reference = REFERENCES[arguments.mode]

    headings = "task", "fit s", "speedup", "predict ms", "speedup", "loss", "over CatBoost's"
    table, all_ratios = Table(*headings, box=box.MARKDOWN), []
    for name in arguments.tasks:
        reference_result = at_defaults.get_reference_result(reference, name, rerun=arguments.rerun)
        boostcore_result = at_defaults.measure(f"boostcore-{reference}", tasks.load(name))
        fit, predict, loss = np.divide(reference_result, boostcore_result)
        all_ratios.append((fit, predict, 1 / loss))
        table.add_row(
            name,
            f"{boostcore_result.fit_seconds:.2f}",
            f"{fit:.1f}x",
            f"{1000 * boostcore_result.predict_seconds:.1f}",
            f"{predict:.1f}x",
            f"{boostcore_result.loss:.5g}",
            f"{1 / loss:.3f}",
        )
    fit, predict, loss = np.exp(np.log(all_ratios).mean(axis=0))
    table.add_row("geometric mean", "", f"{fit:.1f}x", "", f"{predict:.1f}x", "", f"{loss:.3f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
