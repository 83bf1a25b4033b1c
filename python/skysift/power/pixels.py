"""The three kinds of pixels that spectra are measured on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import healpy
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, spatial

from skysift import _core
from skysift.geometry import cards_of

type Array = NDArray[np.float64]
type Flags = NDArray[np.bool_]

ARCMIN = math.pi / 10800


@dataclass(frozen=True)
class Pixels:
    """Whole HEALPix maps in RING order, CAR images, or flat images."""

    shape: tuple[int, ...]
    wcs: Any = None
    steps: tuple[float, float] | None = None  # (dy, dx) in radians, if the image is taken as flat
    axes: str = "SKY"  # what a flat image's Q and U refer to

    @property
    def nside(self) -> int:
        return math.isqrt(self.shape[0] // 12) if len(self.shape) == 1 else 0

    def declinations(self) -> Array:
        """Of each row of a CAR image, in radians."""
        rows = np.arange(self.shape[0])
        return np.asarray(np.radians(self.wcs.wcs_pix2world(self.shape[1] // 2, rows, 0)[1]))

    def sides(self) -> tuple[float, float]:
        """The height and width of a typical pixel."""
        if self.nside:
            return (healpy.nside2resol(self.nside),) * 2
        if self.steps:
            return self.steps
        dx, dy = np.radians(np.abs(np.diag(self.wcs.pixel_scale_matrix)))
        return dy, dx * np.cos(self.declinations()).mean()

    def areas(self) -> Array:
        """Of the pixels, in a shape that broadcasts to a map's."""
        area = np.array(math.prod(self.sides()))
        if self.nside or self.steps:
            return area
        widths = np.cos(self.declinations())
        return np.asarray(area * widths[:, None] / widths.mean())

    @property
    def lmax(self) -> int:
        return 3 * self.nside - 1 if self.nside else int(math.pi / max(self.sides()))

    @cached_property
    def grid(self) -> _core.Grid:
        """Of a flat image, only a few square pixels with the same area."""
        if self.nside:
            return _core.Grid.healpix(self.nside)
        if self.steps:
            return _core.Grid.flat(2, 2, math.sqrt(math.prod(self.steps)) / ARCMIN)
        return _core.Placement.of_image(cards_of(self.wcs), *self.shape).grid

    def window(self, lmax: int) -> Array:
        """The smoothing that averaging over a pixel does, averaged over directions."""
        return np.array(self.grid.pixel_window(lmax))

    def local_mean(self, values: Array, weight: Array, sigma: float) -> Array:
        """Under `weight` and a Gaussian around each pixel; 0 where there is no weight."""
        maps = [np.where(weight > 0, values * weight, 0), weight]
        if self.steps:
            widths = sigma / np.array(self.steps)
            wide = [fft.next_fast_len(int(n), True) for n in self.shape + np.ceil(5 * widths)]
            modes = (ndimage.fourier_gaussian(fft.rfft2(m, wide), widths, wide[1]) for m in maps)
            total, share = (fft.irfft2(m, wide)[: self.shape[0], : self.shape[1]] for m in modes)
        else:
            lmax = min(self.lmax, math.ceil(5 / sigma))
            ell = healpy.Alm.getlm(lmax)[0]
            ell = np.append(ell[: lmax + 1], np.repeat(ell[lmax + 1 :], 2))  # of skysift's modes
            beam = np.exp(-((ell * sigma) ** 2) / 2).astype(np.float32)
            alms = self.grid.analyse(0, [np.float32(m).ravel() for m in maps], lmax)
            smooth = self.grid.synthesise(0, [one * beam for one in alms], lmax)
            total, share = (one.reshape(self.shape) for one in smooth)
        return np.where(weight > 0, total / share.clip(min=1e-3 * share.max()), 0).astype(float)

    def unrolled(self) -> Self:
        """A CAR strip whose pixels differ by under 2% as a flat image, which is far quicker."""
        if self.nside or self.steps:
            return self
        widths = np.cos(self.declinations())
        if widths.max() > 1.02 * widths.min() or self.closed():
            return self
        return type(self)(self.shape, self.wcs, self.sides())

    def closed(self) -> bool:
        """Whether an image's rows go right round the sphere."""
        return not self.steps and abs(self.wcs.pixel_scale_matrix[0, 0]) * self.shape[1] > 359.99

    def same_as(self, other: Self) -> bool:
        if self.shape != other.shape or self.nside:
            return self.shape == other.shape
        corners = [[0, 0], [self.shape[1] - 1, self.shape[0] - 1]]
        found = other.wcs.wcs_world2pix(self.wcs.wcs_pix2world(corners, 0), 0)
        return bool(np.allclose(found, corners, atol=0.05))

    def depth(self, inside: Flags, most: float) -> Array:
        """Each pixel's distance from the nearest that is outside, or beyond an image's edge."""
        if not self.nside:
            reach = min(int(most / self.sides()[1]) + 1, self.shape[1]) if self.closed() else 0
            wide = np.pad(inside, ((0, 0), (reach, reach)), "wrap")
            distance = ndimage.distance_transform_edt(np.pad(wide, 1), self.sides())[1:-1, 1:-1]
            return np.asarray(np.minimum(distance[:, reach : reach + self.shape[1]], most))
        depth, outside = np.where(inside, most, 0.0), np.flatnonzero(~inside)
        around = healpy.get_all_neighbours(self.nside, outside)
        shore = outside[(inside[around] & (around >= 0)).any(axis=0)]
        if shore.size:
            tree = spatial.KDTree(np.transpose(healpy.pix2vec(self.nside, shore)))
            points = np.transpose(healpy.pix2vec(self.nside, np.flatnonzero(inside)))
            depth[inside] = np.minimum(tree.query(points, distance_upper_bound=most)[0], most)
        return depth

    def without_offset(self, values: Array, weight: Array) -> Array:
        """A map less its best monopole, and on HEALPix its dipole; a mask would spread those."""
        seen = weight > 0
        terms = np.ones((1, np.count_nonzero(seen)))
        if self.nside:
            terms = np.vstack([terms, healpy.pix2vec(self.nside, np.flatnonzero(seen))])
        weighted = terms * (weight * self.areas())[seen]
        result = np.zeros(self.shape)
        fit = np.linalg.lstsq(weighted @ terms.T, weighted @ values[seen])[0]
        result[seen] = values[seen] - fit @ terms
        return result
