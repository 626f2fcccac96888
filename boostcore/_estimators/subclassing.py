"""Keeps the parameters that a user's subclass passes to its base class through `**kwargs`."""

import copy
import inspect
from typing import Self

from sklearn.base import BaseEstimator, clone


class SubclassableEstimator(BaseEstimator):
    """Extends `BaseEstimator`, which sees only the parameters of the most derived `__init__`."""

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted({*super()._get_param_names(), *cls._find_inherited_param_names()})

    @classmethod
    def _find_inherited_param_names(cls) -> set[str]:
        names: set[str] = set()
        for base in cls.__mro__[:-1]:
            if "__init__" not in vars(base):
                continue
            _, *params = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {p.name for p in params if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
            if not any(p.kind is p.VAR_KEYWORD for p in params):
                break
        return names.difference(super()._get_param_names())

    def __sklearn_clone__(self) -> Self:
        """Assign the inherited parameters after construction.

        As keyword arguments they would collide with one that the subclass fixes, as in
        `super().__init__(max_depth=3, **kwargs)`.
        """
        inherited_names = self._find_inherited_param_names()
        if not inherited_names:
            return super().__sklearn_clone__()
        params, template = self.get_params(deep=False), copy.copy(self)
        inherited = {name: params.pop(name) for name in inherited_names if name in params}
        template.get_params = lambda deep: dict(params)
        result = BaseEstimator.__sklearn_clone__(template)
        vars(result).update(clone(inherited, safe=False))
        return result
