"""r and the lensing amplitude, from spectra that are linear in them and in the residual.

The map B holds the CMB and a residual. Its spectrum with the template, BR, holds the part of the
residual that the template sees. The rest shows in BB alone, by growing with the foregrounds'
brightness over the sky, as the CMB does not.

The spectra are weighted by the covariance that the parameters imply. That is the score of the
Wishart likelihood wherever bins are independent and the noise is known, however few the modes; its
integral over r is the likelihood that is reported.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_triangular

from skysift import _core
from skysift._core import InputError
from skysift.geometry import Json
from skysift.power.covariance import Sampling
from skysift.power.pixels import Array

PAIRS = [(0, 0), (0, 1)]  # BB and BR
UNSEEN_SLOPES = (-3, -1)  # of the residual that the template misses: around the foregrounds' own
ROUGHNESS = 0.3  # the share by which a bin's residual may depart from the smooth spectrum
# Of the growth with brightness of the residual that is seen. The ILC sees that too, and removes more
# of it where it is bright.
CONTRAST_ERROR = 0.3


@dataclass(frozen=True)
class Evidence:
    """The spectra of B and R under a weight that favours a faint sky, and perhaps a bright one."""

    edges: NDArray[np.int64]
    signal: Array  # (weights, bins, 2, 2)
    noise: Array  # under the first weight
    windows: Array  # (weights, bins, multipoles)
    brightness: Array  # the foregrounds' power under each weight, over that under the first
    sampling: Sampling  # of three parts: the CMB, the residual and the noise
    covered: int  # the number of bins in which R holds


def theory(lmax: int) -> tuple[Array, Array]:
    """C_ell^BB of gravitational waves with r = 1 and no tilt, and of lensing.

    The simulator's straight lines between the table's rows would miss the peak of r by a percent.
    """
    table, ell = np.array(_core.cmb_table()), np.arange(lmax + 1)
    known = table[:, 0]
    power = CubicSpline(known, table[:, [6, 3]] * (2 * np.pi / (known * (known + 1)))[:, None])
    tensor, lensing = power(ell).T.clip(min=0) * ((ell >= known[0]) & (ell <= known[-1]))
    return tensor, lensing


def from_neighbours(ell: Array, powers: Array) -> Array:
    """Each bin's matrix of noise, from those around it. Weights that knew a bin's own noise would
    favour the bins where too little of it was taken off."""
    logs = np.log(np.abs(np.einsum("bii->bi", powers)).clip(min=1e-30)) / 2
    correlations = powers / np.exp(logs[:, None] + logs[:, :, None])
    result = np.empty_like(powers)
    for j in range(len(ell)):
        near = np.argsort(np.abs(np.arange(len(ell)) - j), kind="stable")[1:5]
        rms = np.exp(np.polyfit(np.log(ell[near] / ell[j]), logs[near], 1)[1])
        result[j] = correlations[near].mean(axis=0) * np.outer(rms, rms)
    return result


def octaves(ell: NDArray[np.int64], centres: Array) -> Array:
    """Spectra whose sums are linear in ln(ell) between nodes about an octave apart. The residual
    has no simpler form, since the ILC's weights change from band to band."""
    count = min(math.ceil(math.log2(centres[-1] / centres[0])), len(centres) // 2) + 1
    nodes = np.log(np.geomspace(centres[0], centres[-1], count))
    return np.array([np.interp(np.log(ell), nodes, row) for row in np.eye(count)]) * (80 / ell) ** 2


class Likelihood:
    """The parameters are r, the lensing amplitude, and the spectra of the residual's two parts."""

    def __init__(self, evidence: Evidence, theory: Array) -> None:
        centres = (evidence.edges[1:] + evidence.edges[:-1] - 1) / 2
        ell = np.arange(theory.shape[1])
        seen = octaves(ell.clip(2), centres[: evidence.covered])
        unseen = [(ell.clip(2) / 80) ** s for s in UNSEEN_SLOPES if len(evidence.signal) > 1]
        laws = np.array([*seen, *unseen]) * theory[1].max() * (ell > 1)
        shapes = evidence.windows @ np.vstack([theory, laws]).T
        shapes[..., 2:] *= evidence.brightness[:, None, None]
        self.shapes, self.sampling = shapes[0], evidence.sampling
        # Which parameters belong to the residual that is seen, and which to the rest.
        self.parts = np.repeat(np.eye(3), [2, len(seen), len(unseen)], axis=0)[:, 1:]
        data = evidence.signal[:, :, 0].mT
        weight, pair, band = np.indices(data.shape)
        used = (pair == 0) | (band < evidence.covered)
        self.design = np.stack([shapes, shapes * self.parts[:, 0]], axis=1)[used]
        self.data, self.used = data[used], np.ix_(used.ravel(), used.ravel())
        self.same_bin, self.bright = np.equal.outer(band[used], band[used]), weight[used] > 0
        self.noise = from_neighbours(centres, evidence.noise)
        # The template's own power is not fitted, since its errors add to that. It does set the scatter.
        self.template = np.abs(evidence.signal[0, :, 1, 1]) - self.noise[:, 1, 1] / 2

    def whitened(self, values: Array) -> tuple[Array, Array]:
        """The design and the data, over the scatter that these parameters imply."""
        cmb, left = np.zeros((2, *self.noise.shape))
        power = np.abs(self.shapes[:, :2] @ values[:2].clip(min=0))
        cmb[:, 0, 0] = np.maximum(power, 1e-3 * np.abs(self.shapes[:, 1]))
        parts = self.parts * values[:, None]
        seen, unseen = (self.shapes @ parts).clip(min=0).T
        left[:, 0, 0], left[:, 1, 1] = seen + unseen, np.maximum(seen, self.template)
        left[:, 0, 1] = left[:, 1, 0] = seen
        covariance = self.sampling.covariance([cmb, left, self.noise], PAIRS)[self.used]
        residuals = (self.design @ parts).clip(min=0)
        covariance += self.same_bin * (residuals @ residuals.T) * ROUGHNESS**2
        covariance += np.outer(*[CONTRAST_ERROR * self.bright * residuals[:, 0]] * 2)
        scale = np.sqrt(np.diag(covariance))
        root = np.linalg.cholesky(covariance / np.outer(scale, scale) + 1e-10 * np.eye(len(scale)))
        both = np.column_stack([self.design, self.data]) / scale[:, None]
        both = solve_triangular(root, both, lower=True, check_finite=False)
        return both[:, :-1], both[:, -1]

    def solve(self, start: Array, fixed: int = 0) -> Array:
        """Fisher's scoring, for all but the first `fixed` parameters."""
        values = start.copy()
        for turn in range(40):
            design, data = self.whitened(values)
            step = np.linalg.lstsq(design[:, fixed:], data - design @ values)[0]
            if np.sum((design[:, fixed:] @ step) ** 2) < 1e-4:
                break
            values[fixed:] += step / (1 + turn / 5)  # the weights can make whole steps swing
        else:  # weights that have not quite settled cost a little variance, but no bias
            values[fixed:] -= step / (1 + turn / 5)
        values[fixed:] += step
        return values

    def profile(self, best: Array, sigma: float) -> tuple[Array, Array]:
        """ln L over r >= 0, less its peak, with the other parameters at their best for each r."""
        reach = np.sinh(np.linspace(-2.5, 4.5, 57))  # far, for the long tail of a few modes
        grid = np.unique((max(best[0], 0) + sigma * reach).clip(min=0))
        values, scores = best.copy(), []
        for values[0] in grid:
            values[:] = self.solve(values, fixed=1)
            design, data = self.whitened(values)
            scores.append(design[:, 0] @ (data - design @ values))
        curve = cumulative_trapezoid(scores, grid, initial=0)
        return grid, curve - curve.max()

    def summary(self) -> Json:
        """Its `residual` is that under the first weight."""
        best = self.solve(np.eye(self.design.shape[1])[1])
        design, data = self.whitened(best)
        sigma = np.linalg.norm(np.linalg.pinv(design), axis=1)
        chi2, dof = float(np.sum((data - design @ best) ** 2)), len(data) - len(best)
        if chi2 > 3 * dof + 30:
            raise InputError(
                f"the spectra do not fit CMB and a residual (chi-square {chi2:.0f} for {dof} degrees "
                "of freedom), so r would mean nothing; try a stricter mask or a higher lmin"
            )
        grid, curve = self.profile(best, sigma[0])
        fine = np.linspace(0, len(grid) - 1, 20 * len(grid))
        r, logs = (np.interp(fine, range(len(grid)), one) for one in (grid, curve))
        below = cumulative_trapezoid(np.exp(logs), r, initial=0)
        return {
            "r": float(best[0]),
            "sigma_r": float(sigma[0]),
            "a_lens": float(best[1]),
            "sigma_a_lens": float(sigma[1]),
            "r_95": float(np.interp(0.95 * below[-1], below, r)),
            "chi2": chi2,
            "dof": dof,
            "residual": self.shapes[:, 2:] @ best[2:],
            "likelihood": {"r": grid.tolist(), "log": curve.tolist()},
        }
