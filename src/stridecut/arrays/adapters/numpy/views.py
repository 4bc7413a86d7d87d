"""Views of NumPy arrays. Every other function starts with one, so the usual specs take few steps.

The engine is loaded only for a spec that NumPy cannot read by itself, or to word an error.
"""

from functools import cache

from numpy import asarray, matrix, ndarray

from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.items import each_item
from stridecut.core.plain_text import plain_view_index
from stridecut.lazy import load

_PYTHON_INDICES = frozenset((tuple, slice, int, type(...)))


def view(x: ndarray, spec: Array) -> ndarray:
    try:
        if type(spec) is slice and type(x) is ndarray:
            return x[spec]
        if type(spec) in _PYTHON_INDICES:
            taken = x[spec]
            base = taken.base  # an advanced index or a single element has another, or none
            if (
                (base is x or (base is x.base and base is not None))
                and type(taken) is ndarray
                and not x.dtype.hasobject
            ):
                return taken
        elif type(x) is ndarray and (
            index := plain_view_index(spec)
            if type(spec) is str
            else getattr(spec, "numpy_index", None)
        ):
            return x[index]  # type: ignore[no-any-return]
        elif (
            type(x) is ndarray
            and (last := getattr(spec, "last_index", None))
            and last[0] == x.shape
        ):
            return x[last[1]]  # type: ignore[no-any-return]
    except Exception:
        pass  # the engine does it, or words the error
    return engine().take(asarray(x) if isinstance(x, matrix) else x, spec)  # type: ignore[no-any-return]


def views(x: ndarray, specs: list[Array]) -> list[ndarray]:
    """Return a view for each spec, with the checks that depend on `x` alone made once."""
    if type(x) is ndarray and x.dtype.kind not in "OVT" and {*map(type, specs)} <= _PYTHON_INDICES:
        owner = x[...].base
        try:
            taken = [x[spec] for spec in specs]
            if all([part.base is owner for part in taken]):
                return taken
        except Exception:
            pass
    return views_of_each([x] * len(specs), specs)


def views_of_each(xs: list[ndarray], specs: list[Spec]) -> list[ndarray]:
    return each_item(view, xs, specs)


@cache
def engine() -> Array:
    return load("api.viewing")
