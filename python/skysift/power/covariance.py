"""The Gaussian covariance of spectra from which splits have taken the noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skysift.power.pixels import Array


@dataclass(frozen=True)
class Sampling:
    """How one or more weights, and a number of splits, sample the fields.

    The fields' power is a sum of parts, each of which has its own pattern over the sky. The first
    is even, and the last is the noise. Each part has the shape (bins, fields, fields).
    """

    kernels: Array  # for each weight: the covariance between bins of a spectrum, over its square
    overlaps: Array  # (weights, weights, parts, parts); see `overlaps_of`
    contrasts: NDArray[np.int64]  # for two fields: the differences that gave their noise, or 0

    def within_bins(self, parts: Sequence[Array], pairs: list[tuple[int, int]]) -> Array:
        """Between the spectra of `pairs` under each weight, in units of the kernels."""
        a, b = np.array(pairs).T
        counts, x = self.contrasts[a, b], np.array(parts)
        products = x[:, None, :, a[:, None], a] * x[None, :, :, b[:, None], b]
        products += x[:, None, :, a[:, None], b] * x[None, :, :, b[:, None], a]
        # The noise that is taken off is itself measured.
        products[-1, -1] *= 1 + np.equal.outer(counts, counts) * (counts > 0) / counts.clip(min=1)
        size = len(self.kernels) * len(pairs)
        total = np.einsum("klmn,mnbpq->bkplq", self.overlaps, products / 2)
        return np.asarray(total).reshape(-1, size, size)

    def covariance(self, parts: Sequence[Array], pairs: list[tuple[int, int]]) -> Array:
        """Between all those spectra, by weight, then by pair, and then by bin."""
        roots = square_root(self.within_bins(parts, pairs)).transpose(1, 0, 2)
        spread = np.repeat(self._roots, len(pairs), axis=0).reshape(-1, roots.shape[1])
        roots = roots.reshape(len(spread), -1)
        return np.asarray((roots @ roots.T) * (spread @ spread.T))

    @cached_property
    def _roots(self) -> Array:
        return square_root(self.kernels)


def square_root(matrices: Array) -> Array:
    """L such that L L' is each matrix, less any negative part; whatever the rows' units."""
    scale = np.sqrt(np.abs(np.einsum("bii->bi", matrices)))[:, :, None]
    safe = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(matrices / safe / safe.mT)
    return np.asarray(scale * (vectors * np.sqrt(values.clip(min=0))[:, None]) @ vectors.mT)


def positive(matrices: Array) -> Array:
    """Measured spectra of several fields, made such as real fields could have."""
    roots = square_root(matrices)
    return roots @ roots.mT


def overlaps_of(weights: list[Array], patterns: list[Array], areas: Array) -> tuple[Array, Array]:
    """Uneven power lives on the weight times its own rms, and so has another number of modes.

    An even pattern comes before `patterns`, and each is scaled to a mean of 1 under the first
    weight. This gives the mean product of two patterns under the squares of two weights; and then
    each pattern's mean under each weight.
    """
    seen = np.any(weights, axis=0)
    squares = np.array([weight[seen] ** 2 for weight in weights])
    area = np.broadcast_to(areas, seen.shape)[seen]
    shapes = np.array([np.ones(len(area)), *(pattern[seen] for pattern in patterns)])
    shapes[shapes @ squares[0] <= 0] = 1
    means = (squares * area) @ shapes.T / (squares @ area)[:, None]
    both = (
        squares[:, None] / np.sqrt(squares**2 @ area)[:, None, None] * (shapes / means[0, :, None])
    )
    rows = both.reshape(-1, len(area))
    overlaps = ((rows * area) @ rows.T).reshape(both.shape[:2] * 2).transpose(0, 2, 1, 3)
    return overlaps, means / means[0]
