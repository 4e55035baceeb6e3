"""Nested named tuples and dictionaries as flat arrays, under names such as `blend.forest.leaves`."""

from collections.abc import Mapping
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from endcap.compute import Array


def parted(name: str, value: Any) -> dict[str, Array]:
    if isinstance(value, tuple):
        value = dict(zip(type(value)._fields, value, strict=True))  # type: ignore[attr-defined]
    if isinstance(value, dict):
        return {key: array for field, inner in value.items() for key, array in parted(f"{name}.{field}", inner).items()}
    return {} if value is None else {name: np.asarray(value)}


def joined(name: str, kind: Any, arrays: Mapping[str, Array]) -> Any:
    """The value of that type which `parted` took apart."""
    if name in arrays:
        return arrays[name] if arrays[name].ndim else arrays[name].item()
    below = sorted({key.removeprefix(f"{name}.").partition(".")[0] for key in arrays if key.startswith(f"{name}.")})
    if type(None) in get_args(kind):
        return joined(name, get_args(kind)[0], arrays) if below else None
    if get_origin(kind) is dict:
        return {key: joined(f"{name}.{key}", get_args(kind)[1], arrays) for key in below}
    return kind(*(joined(f"{name}.{field}", inner, arrays) for field, inner in get_type_hints(kind).items()))
