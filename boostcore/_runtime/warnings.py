"""Warnings that are attributed to the first stack frame outside boostcore."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

CapturedWarning = tuple[str, type[Warning]]

_captured_warnings: ContextVar[list[CapturedWarning] | None] = ContextVar(
    "captured_warnings", default=None
)


@contextlib.contextmanager
def capture_warnings() -> Iterator[list[CapturedWarning]]:
    """Collect this thread's warnings in a list, so that another process can issue them."""
    captured: list[CapturedWarning] = []
    token = _captured_warnings.set(captured)
    try:
        yield captured
    finally:
        _captured_warnings.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if (captured := _captured_warnings.get()) is not None:
        captured.append((message, category))
        return
    frame, stack_level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "boostcore":
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message, category, stacklevel=stack_level)
