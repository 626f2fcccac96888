"""`Pool`, and the parsing of CatBoost's training and validation arguments."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from boostcore._estimators.data import DatasetArguments, NamedArgument
from boostcore._estimators.params import as_list
from boostcore._inputs import resolve_categorical_positions
from boostcore._inputs.tables import as_table


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """A dataset with its labels, like `catboost.Pool`. The data is validated when it is used."""

    data: Any
    label: Any = None
    cat_features: Sequence[str | int] | None = None
    _: KW_ONLY
    weight: Any = None
    baseline: Any = None

    def get_label(self) -> Any:
        return self.label


def as_pool(X: Any, **fields: Any) -> Pool:
    """Return a `Pool` of `X`, which may already be one, and the `fields` that are not None."""
    provided = {name: value for name, value in fields.items() if value is not None}
    if not isinstance(X, Pool):
        if type(X).__name__ == "Pool":
            raise TypeError("X is another library's Pool. Import Pool from boostcore.")
        return Pool(X, **provided)
    if duplicates := [name for name in provided if getattr(X, name) is not None]:
        raise ValueError(f"The {duplicates[0]} is given both in the Pool and as an argument.")
    return Pool(**vars(X) | provided)


def resolve_cat_features(pool: Pool, *others: Any) -> Any:
    """Return the `cat_features` of `pool` or `others`. All that are set must be equivalent."""
    provided = [columns for columns in (pool.cat_features, *others) if columns is not None]
    if len(provided) > 1:
        table = as_table(pool.data)
        first, *rest = (
            resolve_categorical_positions(columns, table.names, table.shape[1], "cat_features")
            for columns in provided
        )
        if any(columns != first for columns in rest):
            raise ValueError(f"cat_features is given with different columns: {provided}. Keep one.")
    return provided[0] if provided else None


def to_dataset_arguments(pool: Pool, *names: str) -> DatasetArguments:
    fields = pool.data, pool.label, pool.weight, pool.baseline
    return DatasetArguments(*map(NamedArgument, fields, names))


def read_validation_sets(eval_set: Any) -> dict[str, DatasetArguments]:
    """Parse `eval_set`: a `Pool`, an (X, y) pair, or a list of them."""
    is_pair = isinstance(eval_set, tuple) and not any(isinstance(e, Pool | tuple) for e in eval_set)
    datasets = [eval_set] if is_pair else as_list(eval_set)
    pools = [Pool(*e) if isinstance(e, tuple | list) and len(e) == 2 else e for e in datasets]
    if not all(isinstance(pool, Pool) for pool in pools):
        raise TypeError("eval_set must be a boostcore.Pool, an (X, y) pair, or a list of them.")
    return {
        "validation" if len(pools) == 1 else f"validation_{i}": to_dataset_arguments(
            pool,
            *(f"eval_set[{i}]'s {field_name}" for field_name in ("X", "y", "weight", "baseline")),
        )
        for i, pool in enumerate(pools)
    }
