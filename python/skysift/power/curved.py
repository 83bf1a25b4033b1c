"""Mask-decoupled spectra of Q and U on the sphere, by NaMaster."""

from typing import Any

import numpy as np
import pymaster

from skysift._core import InputError
from skysift.power.layout import Bins
from skysift.power.pixels import Array, Pixels
from skysift.power.scalar import ScalarCoupling


class CurvedCoupling:
    """One weight's coupling between multipoles. Fields of Q and U have their B purified."""

    def __init__(self, pixels: Pixels, weight: Array, bins: Bins) -> None:
        self.pixels, self.weight, self.bins, self.lmax = pixels, weight, bins, bins.lmax
        self.binning = pymaster.NmtBin.from_edges(bins.edges[:-1], bins.edges[1:])
        self.workspaces: dict[tuple[int, int], Any] = {}
        self.scalar = ScalarCoupling(pixels, weight, bins)
        try:
            self.masks = {1: self._field(None, 0)}
        except ValueError as error:
            raise InputError(f"NaMaster cannot use these pixels: {error}") from None

    def _field(self, maps: Array | None, spin: int) -> Any:
        # Iterating helps only where the rings cover the sphere.
        rounds = 3 if 0 < self.pixels.nside <= 256 else 1 if self.pixels.nside else 0
        return pymaster.NmtField(
            self.weight,
            maps,
            spin=spin,
            purify_b=spin == 2,
            wcs=self.pixels.wcs,
            lmax=self.lmax,
            lmax_mask=self.lmax,
            n_iter=rounds,
            n_iter_mask=rounds,
            lite=maps is not None,
        )

    def _workspace(self, first: int, second: int) -> Any:
        """For two fields with these numbers of planes."""
        if (first, second) not in self.workspaces:
            if 2 in (first, second) and 2 not in self.masks:
                self.masks[2] = self._field(None, 2)
            self.workspaces[first, second] = pymaster.NmtWorkspace.from_fields(
                self.masks[first], self.masks[second], self.binning
            )
        return self.workspaces[first, second]

    def transform(self, maps: Array) -> Any:
        return self._field(maps, 2 * (len(maps) - 1))

    def spectra(self, first: Any, second: Any) -> Array:
        """Of two transforms, with the shape (planes, planes, bins)."""
        coupled = pymaster.compute_coupled_cell(first, second)
        found = self._workspace(first.nmaps, second.nmaps).decouple_cell(coupled)
        return np.asarray(found).reshape(first.nmaps, second.nmaps, -1)

    def windows(self, first: int, second: int) -> Array:
        """Each spectrum's response to its own C_ell: (planes, planes, bins, multipoles)."""
        own = np.einsum("ibil->ibl", self._workspace(first, second).get_bandpower_windows())
        return np.asarray(own).reshape(first, second, -1, self.lmax + 1)

    def covariance(self, power: Array) -> Array:
        """Between the bins of a Gaussian scalar field's spectrum (Nicola et al. 2021)."""
        return self.scalar.covariance(power)
