"""Separation in memory."""

from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Any, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from skysift import _core
from skysift._core import InputError
from skysift.arguments import naming, text, whole, without_unit
from skysift.geometry import Json, Map
from skysift.options import IlcOptions, TrainOptions, as_json, scan_options, split_training
from skysift.patches import PatchSet
from skysift.results import Estimate, Model, Weights
from skysift.sky import Sky


def require(kind: type | UnionType, **given: object) -> None:
    """Refuses an argument that is given, and is not of this kind."""
    for name, value in given.items():
        if value is not None and not isinstance(value, kind):
            kinds: Any = get_args(kind) or [kind]
            wanted = " or ".join(one.__name__ for one in kinds)
            raise InputError(f"{name}: expected a {wanted}, not a {type(value).__name__}")


def ilc(
    sky: Sky,
    *,
    weights: Weights | None = None,
    covariance_from: Sky | None = None,
    **options: Unpack[IlcOptions],
) -> Estimate:
    """Fits an internal linear combination; or with `weights`, applies one that was fitted before."""
    require(Sky, sky=sky, covariance_from=covariance_from)
    require(Weights, weights=weights)
    json = as_json(options, IlcOptions)
    if weights is not None:
        if json or covariance_from is not None:
            raise InputError("weights leave nothing to fit, and take no other options")
        sky._require_read(weights._record.header["options"]["field"])
        return weights._applied_to(sky)
    simulation = None if covariance_from is None else covariance_from._native
    return fitted(sky, *_core.ilc(sky._native, sky._suited(json), simulation))


def scan(sky: Sky, vary: Mapping[str, ArrayLike], **options: Unpack[IlcOptions]) -> list[Estimate]:
    """An ILC for each combination of values, as in `vary={"beta": [1.4, 1.6]}`.

    The values go to the first spectrum in `deproject` and to its moments. By default that is the
    CIB, and the target is y. Each estimate has its values in `findings["scan"]`.
    """
    require(Sky, sky=sky)
    json, values = scan_options(options, vary)
    return [fitted(sky, *step) for step in _core.scan(sky._native, sky._suited(json), values)]


def fitted(sky: Sky, native: _core.Estimate, record: _core.Record) -> Estimate:
    settings = _core.provenance("ilc", record.header["options"])
    return Estimate(native, sky._geometry, Weights(record, settings, sky._files, sky._bare()))


def train(source: PatchSet | Sky, **options: Unpack[TrainOptions]) -> Model:
    """Trains a network on patches with known signal, or else on skies simulated to match."""
    require(PatchSet | Sky, source=source)
    signal, training = split_training(options)
    if "checkpoint_seconds" in training:
        raise InputError("checkpoints need a file: use skysift.files.train")
    from skysift import _learn

    if isinstance(source, Sky):
        source._require_read(signal.get("field", "T"))
        record = _learn.train_for_sky(source._native, signal, training)
    else:
        record = _learn.train_on_patches(source._native, signal, training)
    header = record.header
    settings = {"options": header["options"], "training": header["training"]["options"]}
    return Model(record, _core.provenance("train", settings), source._files)


def clean(
    sky: Sky,
    model: Model,
    *,
    weights: Weights | None = None,
    linearize_at: Sky | None = None,
    device: str = "auto",
) -> Estimate:
    """Forms an ILC, and removes the residual that the model predicts.

    For a patch of a PatchSet, the network is judged on the rest of the set too.

    With `weights`, nothing is fitted and the network runs again on these maps. With
    `linearize_at` too, it keeps the weights that it finds for that sky, so the result is linear.
    """
    require(Sky, sky=sky, linearize_at=linearize_at)
    require(Model, model=model)
    require(Weights, weights=weights)
    sky._require_read(model.info["options"]["field"])
    saved = None if weights is None else weights._record
    data = None if linearize_at is None else linearize_at._native
    cleaner = model._cleaner(text("device", device))
    pooled = model._pooled(device, *sky._member) if sky._member and weights is None else None
    native, record = cleaner(sky._native, sky._scalar, saved, data, pooled)
    kept = Weights(record, _core.cleaning_provenance(model._record), sky._files + model._files)
    return Estimate(native, sky._geometry, kept)


def peaked(mask: Map | None) -> Map | None:
    """A mask with a peak of 1, since scores count where it is above a half."""
    return None if mask is None else mask / mask.max()


def evaluate(
    estimate: Estimate | Sequence[Estimate],
    truth: ArrayLike,
    *,
    baseline: Estimate | Sequence[Estimate] | None = None,
    mask: ArrayLike | None = None,
) -> Json:
    """Scores an estimate against a true map in its unit, or a list of them against as many.

    The keys are those of `skysift evaluate --json`; gains are over `baseline`, if that is given.
    Without a `mask`, each estimate's own is used.
    """
    if isinstance(estimate, np.ndarray):
        raise InputError("estimate: expected an Estimate, not its map")
    truths: Any = [truth] if isinstance(estimate, Estimate) else truth

    def compare(some: Estimate | Sequence[Estimate]) -> list[_core.Comparison]:
        each = [some] if isinstance(some, Estimate) else some
        if len(each) != len(truths) or not each:
            raise InputError(f"there are {len(each)} estimates for {len(truths)} true maps")
        comparisons = []
        for one, true in zip(each, truths, strict=True):
            grid, flatten = one._geometry.grid, one._geometry.flatten
            if len(one._native.maps) > 1:
                raise InputError("Q and U cannot be scored as one map; separate E or B with field")
            with naming("mask"):
                keep = peaked(one._native.mask) if mask is None else flatten(mask, 0)
            with naming("truth"):
                flat = flatten(without_unit(true, "uK" if one.unit else "")[0])
            comparisons.append(_core.compare(grid, flatten(one.map), flat, keep))
        return comparisons

    scores = _core.summarise(compare(estimate), [] if baseline is None else compare(baseline))
    return scores | {"unit": (estimate if isinstance(estimate, Estimate) else estimate[0]).unit}


def injection_test(sky: Sky, estimate: Estimate, model: Model | None = None, seed: int = 0) -> Json:
    """Adds a known signal to the sky that gave `estimate`, and applies the frozen weights again.

    Scores the change in the map against that signal, weighted by the mask: ["bands"]["transfer"] is 1
    where all of it is kept. An estimate from `clean` needs its `model`.
    """
    options, before = estimate.weights._record.header["options"], estimate._native.maps[0]
    rms = float(np.nanstd(before, dtype=np.float64))
    native, signal = sky._native.inject(
        options["target"], options["field"], estimate._native.beam, rms, whole("seed", seed)
    )
    if model is None:
        after = ilc(sky._with(native), weights=estimate.weights)
    else:
        after = clean(sky._with(native), model, weights=estimate.weights)
    change = after._native.maps[0] - before
    if (mask := peaked(estimate._native.mask)) is not None:
        # A sharp cut would spread what the largest scales lose over all the others.
        change, signal, mask = change * mask, signal * mask, (mask > 0).astype(np.float32)
    scores = _core.summarise([_core.compare(estimate._geometry.grid, change, signal, mask)], [])
    return scores | {"unit": estimate.unit}
