"""Mask-decoupled spectra of scalar maps on the sphere.

This is NaMaster's method, and the tests compare the two. But a weight multiplies the correlation
function, so its coupling is one integral over angles, whose cost grows as the square of the
highest multipole and not as its cube.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import roots_legendre

from skysift.power.layout import Bins
from skysift.power.pixels import Array, Pixels

ANGLES = 1024  # at a time


@lru_cache(1)
def quadrature(lmax: int) -> Any:
    """Cosines and weights that integrate a product of three Legendre polynomials exactly."""
    return roots_legendre(3 * lmax // 2 + 1)


@lru_cache(1)
def polynomials(lmax: int, first: int) -> Array:
    return np.asarray(legvander(quadrature(lmax)[0][first : first + ANGLES], lmax))


class ScalarCoupling:
    """One weight's coupling between multipoles."""

    def __init__(self, pixels: Pixels, weight: Array, bins: Bins) -> None:
        self.pixels, self.weight, self.bins, self.lmax = pixels, weight, bins, bins.lmax
        self.modes = 2.0 * np.arange(self.lmax + 1) + 1
        ell, edges = np.arange(self.lmax + 1), bins.edges[:, None]
        member = (ell >= edges[:-1]) & (ell < edges[1:])
        self.mean = member / np.diff(edges, axis=0)
        self.own, self.squared = (self._power(*[self._modes(weight**n)] * 2) for n in (1, 2))
        coupled = sum(
            (self.mean @ table.T * factor) @ table for table, factor in self._angles(self.own)
        ) * (self.modes / 2)
        self.inverse = np.linalg.pinv(coupled @ member.T)
        self.window = self.inverse @ coupled

    def _angles(self, power: Array) -> Iterator[tuple[Array, Array]]:
        """P_ell at some angles; and the correlation of `power` there, with the integral's weights."""
        weights = quadrature(self.lmax)[1]
        for first in range(0, len(weights), ANGLES):
            table = polynomials(self.lmax, first)
            yield (
                table,
                weights[first : first + ANGLES] * (table @ (self.modes * power)) / (4 * np.pi),
            )

    def _modes(self, values: Array) -> Any:
        grid, flat = self.pixels.grid, np.ascontiguousarray(values, np.float32).ravel()
        modes = grid.analyse(0, [flat], self.lmax)[0]
        for _ in range(3 * (0 < grid.nside <= 64)):  # with few pixels, one pass errs at the poles
            missed = flat - grid.synthesise(0, [modes], self.lmax)[0]
            modes = modes + grid.analyse(0, [missed], self.lmax)[0]
        return modes

    def _power(self, first: Any, second: Any) -> Array:
        size, product = self.lmax + 1, np.multiply(first, second, dtype=float)
        total, pairs, start = product[:size].copy(), product[size::2] + product[size + 1 :: 2], 0
        for m in range(1, size):
            total[m:] += pairs[start : (start := start + size - m)]
        return np.asarray(total / self.modes)

    def transform(self, maps: Array) -> Any:
        return self._modes(maps[0] * self.weight)

    def spectra(self, first: Any, second: Any) -> Array:
        """Of two transforms, with the shape (1, 1, bins)."""
        return np.asarray(self.inverse @ (self.mean @ self._power(first, second)))[None, None]

    def windows(self, first: int, second: int) -> Array:
        """The response to C_ell: (1, 1, bins, multipoles)."""
        return np.asarray(self.window)[None, None]

    def covariance(self, power: Array) -> Array:
        """Between the bins of a Gaussian field's spectrum (Nicola et al. 2021)."""
        seen = sum(
            (factor * (table @ (self.modes * power))) @ table
            for table, factor in self._angles(self.own)
        ) * (2 * np.pi / (self.modes @ self.own))
        rows, total = self.inverse @ (self.mean * seen), np.zeros(self.inverse.shape)
        for table, factor in self._angles(self.squared):
            along = rows @ table.T
            total += (along * factor) @ along.T
        return total
