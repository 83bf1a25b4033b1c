"""Mask-decoupled spectra of flat images.

This is NaMaster's flat-sky method, but its sums over pairs of modes are done as convolutions, so
the cost grows with the number of pixels and not with its square.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from skysift._core import InputError
from skysift.power.layout import Bins
from skysift.power.pixels import Array, Pixels


class FlatCoupling:
    """One weight's coupling between multipoles. Fields of Q and U have E and B purified."""

    def __init__(self, pixels: Pixels, weight: Array, bins: Bins) -> None:
        self.pixels, self.weight, self.bins, self.lmax = pixels, weight, bins, bins.lmax
        dy, dx = pixels.sides()
        # A margin keeps opposite edges apart, and puts modes in every bin.
        self.shape = tuple(
            fft.next_fast_len(side + min(pixels.shape) // 2) for side in pixels.shape
        )
        self.ky = 2 * np.pi * fft.fftfreq(self.shape[0], dy)[:, None]
        self.kx = 2 * np.pi * fft.fftfreq(self.shape[1], dx)
        self.k = np.hypot(self.ky, self.kx)
        self.ell = np.rint(self.k).astype(int)
        self.size, self.pixel_area = len(bins.edges) - 1, dy * dx
        # The last bin takes the corners too, or their power would leak in unaccounted.
        self.bin = np.clip(np.searchsorted(bins.edges, self.ell, "right") - 1, 0, self.size - 1)
        self.counts = np.bincount(self.bin.ravel(), minlength=self.size)
        if self.counts.min() == 0:
            raise InputError("the image is too small for these bins; give a larger bin width")
        self.inverse_k2 = np.divide(1, self.k**2, out=np.zeros(self.shape), where=self.k > 0)
        self.couplings: dict[int, tuple[Array, Array]] = {}

    def _binned(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.bin.ravel(), values.ravel(), self.size) / self.counts)

    def _spread(self, weight: Array, factor: Array) -> Iterator[Array]:
        """For each bin, how much of each mode's power a weight moves into its mean."""
        half = self.shape[1] // 2 + 1
        lags = fft.irfft2(np.abs(fft.rfft2(weight, self.shape)) ** 2, self.shape)
        for index, count in enumerate(self.counts):
            ring = np.where(self.bin == index, factor, 0)[:, :half] / count
            moved = fft.rfft2(fft.irfft2(ring, self.shape) * lags).real / self.k.size
            mirrored = np.roll(moved[::-1], 1, axis=0)[:, self.shape[1] - half : 0 : -1]
            yield np.hstack([moved, mirrored])

    def _coupling(self, polarized: int) -> tuple[Array, Array]:
        """The decoupling matrix and the windows, for a spectrum with so many pure E or B fields."""
        if polarized not in self.couplings:
            ell, gain = np.minimum(self.ell, self.lmax).ravel(), self.k ** (2 * polarized)
            by_bin, by_ell = [], []
            for moved in self._spread(self.weight, self.inverse_k2**polarized):
                by_bin.append(self._binned(moved * gain) * self.counts)
                by_ell.append(np.bincount(ell, (moved * gain).ravel(), self.lmax + 1))
            inverse = np.linalg.pinv(np.array(by_bin))
            self.couplings[polarized] = inverse, inverse @ np.array(by_ell)
        return self.couplings[polarized]

    def transform(self, maps: Array) -> Any:
        if len(maps) == 1:
            return [fft.fft2(maps[0] * self.weight, self.shape)]
        # Smith 2006: the weight times the Laplacians of E and B, integrated by parts.
        q, u = {"ARRAY": (1, 1), "SKY": (-1, 1), "MIRRORED": (-1, -1)}[self.pixels.axes]
        stokes, weight = q * maps[0] + 1j * u * maps[1], fft.fft2(self.weight, self.shape)
        wave, inside = self.kx - 1j * self.ky, tuple(map(slice, self.pixels.shape))
        total = sum(
            factor * fft.fft2(fft.ifft2(weight * wave**order)[inside] * stokes, self.shape)
            for order, factor in enumerate([wave**2, -2 * wave, 1])
        )
        both = fft.ifft2(total * self.inverse_k2)
        return [fft.fft2(both.real), fft.fft2(both.imag)]

    def spectra(self, first: Any, second: Any) -> Array:
        """Of two transforms, with the shape (planes, planes, bins)."""
        inverse = self._coupling(len(first) + len(second) - 2)[0] * self.pixel_area / self.k.size
        return np.array(
            [[inverse @ self._binned((a * b.conj()).real) for b in second] for a in first]
        )

    def windows(self, first: int, second: int) -> Array:
        """Each spectrum's response to its own C_ell: (planes, planes, bins, multipoles)."""
        own = self._coupling(first + second - 2)[1]
        return np.broadcast_to(own, (first, second, *own.shape))

    def covariance(self, power: Array) -> Array:
        """Between the bins of a Gaussian scalar field's spectrum (Nicola et al. 2021)."""
        lags = fft.ifft2(np.abs(fft.fft2(self.weight, self.shape)) ** 2)
        seen = fft.fft2(fft.ifft2(power[np.minimum(self.ell, self.lmax)]) * lags).real
        seen /= np.sum(self.weight**2)
        coupled = [self._binned(moved * seen) for moved in self._spread(self.weight**2, seen)]
        inverse = self._coupling(0)[0]
        return np.asarray(2 * inverse @ np.array(coupled) @ inverse.T)
