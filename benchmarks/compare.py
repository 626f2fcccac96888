"""Compares the time, memory and test loss of boostcore and the reference libraries."""

import argparse
import itertools
import pickle
import tempfile
from pathlib import Path

import tasks
from libraries import MODEL_FACTORIES, Setting
from measure import Result, measure
from rich import box
from rich.console import Console
from rich.table import Table
from variants import VARIANTS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("tasks", nargs="+", help=f"suite, or any of {tasks.NAMES}")
    growths = ["leafwise", "depthwise"]
    add("--growth", nargs="+", choices=growths, default=["leafwise"], help="how trees grow")
    add("--variants", nargs="+", choices=VARIANTS, default=["plain"], help="losses and the like")
    add("--threads", nargs="+", type=int, default=[1], help="thread counts to try")
    add("--rounds", type=int, default=100, help="boosting rounds")
    add("--leaves", type=int, default=63, help="size of leaf-wise trees")
    add("--depth", type=int, default=6, help="size of level-wise trees")
    add("--repeats", type=int, default=1, help="runs of each library; the best is kept")
    peers = [name for name in MODEL_FACTORIES if not name.startswith("boostcore")]
    add(
        "--peers",
        nargs="*",
        choices=list(MODEL_FACTORIES)[1:],
        default=peers,
        help="libraries to compare with",
    )
    add("--data-dir", type=Path, help="directory of the data files that no package ships")
    return parser.parse_args()


def run_interleaved(
    library_names: list[str], task_file: Path, setting: Setting, n_repeats: int
) -> dict[str, Result]:
    runs: dict[str, list[Result]] = {}
    for _, library_name in itertools.product(range(n_repeats), library_names):
        if result := measure(library_name, task_file, setting):
            runs.setdefault(library_name, []).append(result)
    return {name: select_best_result(results) for name, results in runs.items()}


def select_best_result(results: list[Result]) -> Result:
    seconds = {call: min(each.seconds[call] for each in results) for call in results[0].seconds}
    return Result(seconds, min(each.peak_megabytes for each in results), results[0].loss)


def tabulate(results: dict[str, Result]) -> Table:
    """Tabulate `results`. A ratio is the library's value divided by boostcore's."""
    table = Table("library", box=box.MARKDOWN)
    for heading in "fit s", "ratio", "predict ms", "ratio", "peak MB", "test loss", "ratio":
        table.add_column(heading, justify="right")
    boostcore_result = results["boostcore"]
    for name, result in results.items():
        table.add_row(
            name,
            f"{result.seconds['fit']:.3f}",
            f"{result.seconds['fit'] / boostcore_result.seconds['fit']:.2f}",
            f"{1000 * result.seconds['predict']:.1f}",
            f"{result.seconds['predict'] / boostcore_result.seconds['predict']:.1f}",
            f"{result.peak_megabytes:.0f}",
            f"{result.loss:.5g}",
            f"{result.loss / boostcore_result.loss:.4f}",
        )
    return table


def main() -> None:
    arguments = parse_arguments()
    console = Console(width=120, highlight=False)
    names = [name for pattern in arguments.tasks for name in tasks.expand(pattern)]
    with tempfile.TemporaryDirectory() as directory:
        task_file = Path(directory, "task.pickle")
        for name in names:
            task_file.write_bytes(pickle.dumps(tasks.load(name, arguments.data_dir), protocol=5))
            cases = itertools.product(arguments.variants, arguments.growth, arguments.threads)
            for variant, growth, n_threads in cases:
                setting = Setting(
                    growth,
                    arguments.rounds,
                    arguments.leaves,
                    arguments.depth,
                    n_threads,
                    variant,
                )
                library_names = ["boostcore", *arguments.peers]
                results = run_interleaved(library_names, task_file, setting, arguments.repeats)
                title = f"{name}, {variant}, {growth}, {n_threads} thread(s)"
                console.print(title, tabulate(results))


if __name__ == "__main__":
    main()
