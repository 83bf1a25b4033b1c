"""From a map of B and its templates to r: what is measured, and under which weights."""

from dataclasses import replace
from os import PathLike
from typing import Any

import healpy
import numpy as np

from skysift._core import InputError
from skysift.arguments import naming, without_unit
from skysift.geometry import Json
from skysift.power.covariance import Sampling, overlaps_of
from skysift.power.layout import Bins
from skysift.power.likelihood import Evidence, Likelihood, theory
from skysift.power.measure import Coupling, Measurement, coupling_of, measure
from skysift.power.pixels import Array
from skysift.power.sources import Source
from skysift.power.weighting import faint_and_bright

LEAST_CONTRAST = 2  # of the bright sky's foregrounds over the faint one's, to tell a residual by
MOST_CLARITY = 10  # where the signal rules, the weights would otherwise undo the mask's taper


def read_tensor(given: Any) -> Array:
    """C_ell^BB from an array, or from a FITS table of it alone or of TT, EE, BB and more."""
    with naming("tensor"):
        if isinstance(given, str | PathLike):
            try:
                table = np.atleast_2d(healpy.read_cl(given))
            except (OSError, LookupError, AttributeError, TypeError, ValueError):
                raise InputError(f"{given} is not a FITS table of C_ell") from None
            given = table[2] if len(table) > 2 else table.squeeze()
        cl = np.asarray(without_unit(given, "uK2")[0], float)
        if cl.ndim != 1 or not np.all((cl >= 0) & (cl < np.inf)) or not cl[2:].any():
            raise InputError("expected C_ell from ell = 0, finite, not negative and not all 0")
        peak = cl[80] * 80 * 81 / (2 * np.pi) if len(cl) > 80 else 0
        if not 0.01 < peak < 0.5:
            raise InputError(
                f"expected C_ell in uK^2 for r = 1, whose D_ell is near 0.065 at 80, not {peak:.3g}"
            )
    return cl


def gather(
    source: Source, couplings: list[Coupling], bins: Bins, patterns: list[Array], reach: int
) -> Evidence:
    """`patterns` are those of the residual and the noise, and the template holds up to `reach`."""
    found = [measure(source, None, coupling, bins) for coupling in couplings]
    weights, first = [coupling.weight for coupling in couplings], found[0]
    overlaps, means = overlaps_of(weights, patterns, source.pixels.areas())
    kernels = np.concatenate([one.sampling.kernels for one in found])
    covered = int(np.sum(first.edges[1:] <= reach + 1))
    if covered < 5:
        raise InputError(
            f"r needs 5 bins below the multipole {reach}, where the template of the residual "
            f"ends, and there are {covered}; give a larger mask, or narrower bins"
        )
    return Evidence(
        edges=first.edges,
        signal=np.array([one.signal for one in found]),
        noise=first.noise,
        windows=np.array([one.windows[0, 0] for one in found]),
        brightness=means[:, 1],
        sampling=Sampling(kernels, overlaps, first.sampling.contrasts),
        covered=covered,
    )


def clarity_of(measured: Measurement, shapes: Array) -> float:
    """The power of lensing over that of the noise, in the bins that tell most about r."""
    waves, lensing = shapes @ measured.windows[0, 0].T
    noise = np.abs(measured.noise[:, 0, 0])
    information = (waves / (lensing + noise)) ** 2 / np.diag(measured.sampling.kernels[0])
    if not information.sum() > 0:
        raise InputError("the tensor spectrum is 0 in these bins; give a lower lmin")
    return float(min((information @ lensing) / max(information @ noise, 1e-300), MOST_CLARITY))


def fit_r(
    source: Source, coupling: Coupling, bins: Bins, measured: Measurement, tensor: Array | None
) -> Json:
    """`measured` holds the spectra under the mask, which is the weight of `coupling`."""
    shapes = np.array(theory(bins.lmax))
    if tensor is not None:
        shapes[0] = np.interp(np.arange(bins.lmax + 1), range(len(tensor)), tensor, right=0)
    pixels, mask, variance = coupling.pixels, coupling.weight, source.variance
    assert variance is not None
    brightness = np.ones(pixels.shape) if source.brightness is None else source.brightness
    weights = faint_and_bright(pixels, mask, variance, brightness, clarity_of(measured, shapes))
    _, contrast, under_mask = overlaps_of([*weights, mask], [brightness], pixels.areas())[1][:, 1]
    if contrast < LEAST_CONTRAST:
        del weights[1]
    couplings = [coupling_of(pixels, weight, bins, False) for weight in weights]

    def fitted(given: Source, template: str, used: list[Coupling]) -> Json:
        reach = source.findings[template]["lmax"]
        fit = Likelihood(gather(given, used, bins, [brightness, variance], reach), shapes).summary()
        return fit | {"residual": (under_mask * fit["residual"]).tolist()}

    fit = fitted(source, "residual", couplings) | {"contrast": float(contrast)}
    if source.cautious:
        cautious = replace(source, residuals=source.cautious)
        fit["cautious"] = fitted(cautious, "cautious", couplings[:1])
    return fit
