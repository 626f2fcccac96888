"""A progress bar on standard error. A fit that shows none does not even import tqdm."""

import math
import sys
from typing import Any

DELAY = 3.0  # seconds of fitting before a bar appears unasked


class ProgressBar:
    def __init__(self, max_rounds: int, is_enabled: bool | None) -> None:
        self._max_rounds = max_rounds
        self._bar: Any = None
        if is_enabled is None:
            self._delay = DELAY if _is_watched() else math.inf
        else:
            self._delay = 0.0 if is_enabled else math.inf

    def show(self, n_rounds: int, seconds: float, metric: str = "") -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(metric, refresh=False)
            self._bar.update()
        elif seconds >= self._delay:
            from tqdm import tqdm

            # tqdm's monitor thread would outlive the fit, and make a later fork unsafe.
            threadless = type("Bar", (tqdm,), {"monitor_interval": 0})
            self._bar = threadless(
                desc="Boosting",
                total=self._max_rounds,
                initial=n_rounds,
                unit="round",
                miniters=1,
                postfix=metric,
            )

    def complete(self, message: str) -> None:
        """Show 100% at the current round, followed by `message`."""
        if self._bar is not None:
            self._bar.total = self._bar.n
            self._bar.bar_format = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
            self._bar.set_postfix_str(message, refresh=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or bool(getattr(sys.stderr, "isatty", bool)())
