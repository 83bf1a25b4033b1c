"""Keyword arguments as the C++ takes them. Those left as None keep their defaults there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from skysift._core import InputError
from skysift.arguments import flag, naming, number, numbers, spectrum, text, whole
from skysift.geometry import Json


class Signal(TypedDict, total=False):
    """What to separate."""

    target: str | ArrayLike
    field: str
    deproject: str | ArrayLike | Sequence[str | ArrayLike]


class IlcOptions(Signal, total=False):
    domain: str
    textbook: bool
    cross_splits: bool
    bias_tolerance: float
    kernel_arcmin: Sequence[float]
    without: str | Sequence[str]


class GnilcOptions(TypedDict, total=False):
    field: str
    channels: str | float | Sequence[str | float]
    depth: Sequence[float]


class EnsembleOptions(TypedDict, total=False):
    seed: int
    r: float
    depth: Sequence[float]
    lmin: int
    lmax: int
    bin_width: int


class TrainOptions(Signal, total=False):
    recipe: str
    minutes: float
    steps: int
    seed: int
    device: str
    precision: str
    width: int
    depth: int
    batch: int
    crop: int
    large_scale_weight: float
    checkpoint_seconds: float


UNITS = {
    "kernel_arcmin": "arcmin",
    "depth": "uK arcmin",
    "minutes": "min",
    "checkpoint_seconds": "s",
}


def plain_option(key: str, value: Any, kind: Any) -> Any:
    """An option's value as JSON holds it, by the type that its TypedDict gives it."""
    if key == "target":
        return spectrum(key, value)
    if key == "deproject":
        with naming(key):
            several = all(isinstance(one, str) or np.ndim(one) > 0 for one in value)
        listed = value if several and not isinstance(value, str) else [value]
        return [spectrum(key, one) for one in listed]
    if key == "without":
        with naming(key):
            names = [value] if isinstance(value, str) else list(value)
        return [text(key, name) for name in names]
    if key == "channels":
        return [str(one) for one in np.ravel(value)]
    if kind in (float, Sequence[float]):
        return (number if kind is float else numbers)(key, value, UNITS.get(key, ""))
    convert: dict[Any, Callable[[str, Any], Any]] = {str: text, bool: flag, int: whole}
    return convert[kind](key, value) if kind in convert else value


def as_json(options: Mapping[str, Any], kind: Any) -> Json:
    """Refuses keys that the TypedDict `kind` lacks."""
    if unknown := sorted(set(options) - kind.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    given = {key: value for key, value in options.items() if value is not None}
    json = {key: plain_option(key, given[key], kind.__annotations__[key]) for key in given}
    for key in ("bias_tolerance", "kernel_arcmin"):
        if key in json and not json.get("textbook"):
            raise InputError(f"{key} needs textbook=True")
    if "steps" in json and "minutes" in json:
        raise InputError("give steps or minutes, not both")
    return json


def scan_options(options: IlcOptions, vary: Mapping[str, ArrayLike]) -> tuple[Json, Json]:
    """The ILC's options, whose target is y by default, and each parameter's values."""
    if not isinstance(vary, Mapping):
        raise InputError('vary: expected values by parameter, as in {"beta": [1.4, 1.6]}')
    units = {"t": "K", "pivot": "GHz", "kt": "keV"}
    values = {
        text("vary", key): numbers(f"vary: {key}", vary[key], units.get(key.lower(), ""))
        for key in vary
    }
    if not all(np.isfinite(one).all() for one in values.values()):
        raise InputError("vary: the values must be finite")
    return {"target": "y"} | as_json(options, IlcOptions), values


def split_training(options: TrainOptions) -> tuple[Json, Json]:
    """The signal's options, and the training's own."""
    training = as_json(options, TrainOptions)
    return {key: training.pop(key) for key in Signal.__annotations__ if key in training}, training
