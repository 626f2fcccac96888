"""Declares estimator parameters, and validates each one when it is read."""

import copy
import functools
import itertools
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import field
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np

from boostcore._inputs.sizes import MAX_COUNT
from boostcore._runtime.threads import MAX_THREADS
from boostcore._runtime.warnings import warn

MAX_MAGNITUDE = 1e150  # the product of two such numbers is still finite

_SHORT_REPR = reprlib.Repr()  # a parameter may hold a value for every row
_SHORT_REPR.maxlist = _SHORT_REPR.maxtuple = _SHORT_REPR.maxdict = 10
_SHORT_REPR.maxstring = _SHORT_REPR.maxother = 80


def alias(name: str) -> Any:
    """Declare a dataclass field as an alias of the parameter `name`."""
    return field(default=None, metadata={"alias_of": name})


def ignored_param(check: Callable[["ParamReader", str], object]) -> Any:
    """Declare another library's parameter that does not change the model.

    If it is set, `check(params, name)` validates it, and warns if the value has no effect.
    """
    return field(default=None, metadata={"check": check})


def unsupported_param(*values: Any) -> Any:
    """Declare another library's parameter that is rejected unless it is None or in `values`."""
    return field(default=None, metadata={"only": values})


@functools.cache
def get_declarations(cls: Any, key: str) -> dict[str, Any]:
    """Return the metadata under `key` of each dataclass field of `cls` that has it."""
    fields = getattr(cls, "__dataclass_fields__", {})
    return {
        name: param_field.metadata[key]
        for name, param_field in fields.items()
        if key in param_field.metadata
    }


class ParamReader:
    """Reads and validates the parameters of `estimator`, resolving their aliases.

    With `none_is_default`, None means the class's default, as in XGBoost and LightGBM.
    """

    def __init__(self, estimator: Any, *, none_is_default: bool = False) -> None:
        self._estimator, self._none_is_default = estimator, none_is_default
        self._class = estimator.__class__
        self._overrides: dict[str, Any] = {}
        self._aliases: dict[str, str] = {}  # the alias that each parameter was set under
        for alias_name, name in get_declarations(self._class, "alias_of").items():
            if getattr(estimator, alias_name) is not None:
                self._register_alias(alias_name, name)

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Return a reader that validates the `arguments` of a method."""
        return cls(SimpleNamespace(**arguments))

    def with_overrides(self, **arguments: Any) -> Self:
        """Return a copy in which the `arguments` that are not None override the parameters."""
        params = copy.copy(self)
        params._overrides = {name: value for name, value in arguments.items() if value is not None}
        return params

    def _register_alias(self, alias_name: str, name: str) -> None:
        value, current = getattr(self._estimator, alias_name), self[name]
        is_set = name in self._aliases or not _is_equal(current, getattr(self._class, name))
        if is_set and not _is_equal(current, value):
            raise ValueError(
                f"{self.get_user_name(name)}={_SHORT_REPR.repr(current)} and "
                f"{alias_name}={_SHORT_REPR.repr(value)} are the same parameter. Give only one."
            )
        self._aliases[name] = alias_name

    def get_user_name(self, name: str) -> str:
        """Return the alias under which the parameter `name` was set, or else `name`."""
        return self._aliases.get(name, name)

    def __getitem__(self, name: str) -> Any:
        if name in self._overrides:
            return self._overrides[name]
        value = getattr(self._estimator, self.get_user_name(name))
        if isinstance(value, np.floating):  # float32 would overflow when compared with the bounds
            value = float(value)
        return getattr(self._class, name) if value is None and self._none_is_default else value

    def raise_invalid(self, name: str, allowed: str) -> NoReturn:
        """Raise a `ValueError` stating that `name` must be `allowed`, with the value received."""
        raise ValueError(
            f"{self.get_user_name(name)} must be {allowed}; got {_SHORT_REPR.repr(self[name])}."
        )

    def check_unsupported(self) -> None:
        """Validate the parameters declared with `unsupported_param` and `ignored_param`."""
        for name, values in get_declarations(self._class, "only").items():
            if not any(_is_equal(self[name], value) for value in (None, *values)):
                allowed = " or ".join(map(repr, (*values, None)))
                self.raise_invalid(name, f"{allowed}, since other values are not supported")
        for name, check in get_declarations(self._class, "check").items():
            if self[name] is not None:
                check(self, name)

    def warn_ignored(self, name: str, reason: str) -> None:
        warn(f"{self.get_user_name(name)}={_SHORT_REPR.repr(self[name])} is ignored: {reason}.")

    def warn_unused(
        self, consumers: Mapping[str, Collection[str]], selected: Iterable[Any]
    ) -> None:
        """Warn about each parameter that has a non-default value but is unused in this fit.

        `consumers` maps a parameter to the names of the losses, metrics or algorithms that read it.
        `selected` lists those of this fit, and may also contain functions.
        """
        selected_names = {entry for entry in selected if isinstance(entry, str)}
        for name, readers in consumers.items():
            is_set = not _is_equal(self[name], getattr(self._class, name))
            if is_set and selected_names.isdisjoint(readers):
                self.warn_ignored(name, f"it applies only to {' or '.join(map(repr, readers))}")

    def get_int(self, name: str, min_value: int, max_value: int = MAX_COUNT) -> int:
        value = coerce_integer(self[name])
        if not (_is_non_bool_instance(value, Integral) and min_value <= value <= max_value):
            self.raise_invalid(name, f"an integer from {min_value} to {max_value}")
        return int(value)

    def get_optional_int(self, name: str, min_value: int, max_value: int = MAX_COUNT) -> int | None:
        return None if self[name] is None else self.get_int(name, min_value, max_value)

    def get_float(
        self, name: str, min_value: float = -MAX_MAGNITUDE, max_value: float = MAX_MAGNITUDE
    ) -> float:
        if not (_is_non_bool_instance(self[name], Real) and min_value <= self[name] <= max_value):
            self.raise_invalid(name, f"a number from {min_value:g} to {max_value:g}")
        return float(self[name])

    def get_non_negative(self, name: str) -> float:
        return self.get_float(name, 0)

    def get_positive(self, name: str, max_value: float = MAX_MAGNITUDE) -> float:
        if not (_is_non_bool_instance(self[name], Real) and 0 < self[name] <= max_value):
            self.raise_invalid(name, f"a number above 0 and at most {max_value:g}")
        return float(self[name])

    def get_optional_positive(self, name: str) -> float | None:
        return None if self[name] is None else self.get_positive(name)

    def get_in_open_interval(self, name: str, low: float, high: float) -> float:
        if not (_is_non_bool_instance(self[name], Real) and low < self[name] < high):
            self.raise_invalid(name, f"a number above {low:g} and below {high:g}")
        return float(self[name])

    def get_quantiles(self, name: str) -> tuple[float, ...]:
        """Return one quantile, or a strictly increasing sequence of them, as a tuple."""
        value = self[name].tolist() if isinstance(self[name], np.ndarray) else self[name]
        quantiles = list(value) if isinstance(value, list | tuple) else [value]
        are_numbers = quantiles and all(
            _is_non_bool_instance(quantile, Real) for quantile in quantiles
        )
        if not (are_numbers and all(a < b for a, b in itertools.pairwise([0, *quantiles, 1]))):
            self.raise_invalid(name, "a number above 0 and below 1, or an increasing list of them")
        return tuple(map(float, quantiles))

    def get_fraction(self, name: str) -> float:
        """Return a number in (0, 1]."""
        return self.get_positive(name, 1)

    def get_mapped_choice[T](self, name: str, choices: Mapping[Any, T]) -> T:
        """Return the entry of `choices` whose key is the value of the parameter `name`."""
        if not isinstance(self[name], str | None) or self[name] not in choices:
            self.raise_invalid(name, f"one of {list(choices)}")
        return choices[self[name]]

    def get_choice[T](self, name: str, allowed: Iterable[T]) -> T:
        return self.get_mapped_choice(name, {value: value for value in allowed})

    def get_bool(self, name: str) -> bool:
        if not isinstance(self[name], Integral | np.bool_) or self[name] not in (0, 1):
            self.raise_invalid(name, "True or False")
        return bool(self[name])

    def get_optional_bool(self, name: str) -> bool | None:
        return None if self[name] is None else self.get_bool(name)

    def get_n_jobs(self, name: str = "n_jobs") -> int | None:
        return self.get_optional_int(name, -MAX_THREADS, MAX_THREADS)

    def get_seed(self) -> int:
        """Return a 64-bit seed from `random_state`: an integer, a NumPy generator or None."""
        state = coerce_integer(self["random_state"])
        if state is None or isinstance(state, np.random.RandomState | np.random.Generator):
            return int.from_bytes((state or np.random.default_rng()).bytes(8))
        if not _is_non_bool_instance(state, Integral):
            self.raise_invalid("random_state", "an integer, a NumPy generator or None")
        return int(state) % 2**64


def as_list(value: Any) -> list[Any]:
    """Convert None, a single value or a collection to a list. A set is sorted."""
    if isinstance(value, list | tuple | set):
        return sorted(value, key=str) if isinstance(value, set) else list(value)
    return [] if value is None else [value]


def coerce_integer(value: Any) -> Any:
    """Convert an integral float, as hyperparameter tuners produce, to int. Keep any other value."""
    is_integral_float = isinstance(value, float | np.floating) and float(value).is_integer()
    return int(value) if is_integral_float else value


def is_function(value: Any) -> bool:
    """Return whether `value` is callable and not a class passed instead of its instance."""
    return callable(value) and not isinstance(value, type)


def _is_equal(a: Any, b: Any) -> bool:
    return a is b or (a == b) is True or (a == b) is np.True_


def _is_non_bool_instance(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
