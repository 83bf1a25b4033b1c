"""Between the arrays of NumPy, healpy and pixell, and the flat float32 maps of the C++."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skysift import _core
from skysift._core import InputError

type Map = NDArray[np.float32]
type File = str | PathLike[str]
type Json = dict[str, Any]

ARCMIN = math.pi / 10800
UNSEEN_BELOW = -1.62e30  # just above healpy.UNSEEN, which rounding moves
FRAMES = {"GLON": "galactic", "RA": "equatorial", "ELON": "ecliptic"}


@dataclass(frozen=True)
class Geometry:
    """A grid, and the form in which the user holds maps on it."""

    grid: _core.Grid
    frame: str = "unknown"
    nest: bool = False
    wcs: Any = None
    pixell: bool = False

    @classmethod
    def of(cls, maps: ArrayLike, nest: bool, pixel_arcmin: float | None) -> Self:
        """That of an array whose last axis is HEALPix, or whose last two are an image."""
        shape = np.shape(maps)
        wcs: Any = getattr(maps, "wcs", None)
        if wcs is None and pixel_arcmin is None:
            size = shape[-1] if shape else 0
            nside = math.isqrt(size // 12)
            if size == 0 or size != 12 * nside**2 or (nest and nside.bit_count() != 1):
                raise InputError(f"the shape {shape} is not HEALPix; an image needs pixel_arcmin")
            return cls(_core.Grid.healpix(nside), nest=nest)
        if len(shape) < 2 or 0 in shape or nest:
            raise InputError(f"an image needs two axes and no nest, but has the shape {shape}")
        rows, columns = shape[-2:]
        if pixel_arcmin is None:
            frame = FRAMES.get(wcs.wcs.lngtyp, "unknown")
            return cls(image_grid(wcs, rows, columns), frame, wcs=wcs, pixell=True)
        if not 0 < pixel_arcmin < math.inf:
            raise InputError(f"pixel_arcmin must be positive, not {pixel_arcmin}")
        side = pixel_arcmin * ARCMIN
        return cls(_core.Grid.flat(rows, columns, side, side, None))

    @property
    def shape(self) -> tuple[int, ...]:
        if self.grid.nside:
            return (self.grid.size,)
        rows = len(self.grid.rings)
        return rows, self.grid.size // rows

    @property
    def pixels(self) -> NDArray[np.int64] | None:
        """The RING numbers of a partial HEALPix map's pixels; None for any other map."""
        if self.grid.nside == 0 or self.grid.size == 12 * self.grid.nside**2:
            return None
        import healpy

        rings = [(y, x + dx * np.arange(count)) for y, x, dx, count in self.grid.rings]
        return np.concatenate([healpy.ang2pix(self.grid.nside, y, x) for y, x in rings])

    def flatten(self, values: ArrayLike, missing: float = np.nan) -> Map:
        """One map as the C++ takes it. The result shares its memory unless it has to differ."""
        if np.shape(values) != self.shape:
            raise InputError(f"expected a map of shape {self.shape}, not {np.shape(values)}")
        if np.iscomplexobj(values):
            raise InputError("expected a map, not complex values such as a_lm")
        flat = np.ascontiguousarray(values, dtype=np.float32).reshape(-1)
        if np.ma.is_masked(values):
            flat = np.where(np.ma.getmaskarray(values).reshape(-1), np.float32(missing), flat)
        if np.fmin.reduce(flat) < UNSEEN_BELOW:
            flat = np.where(flat < UNSEEN_BELOW, np.float32(missing), flat)
        if not math.isnan(missing) and np.isnan(flat).any():
            flat = np.nan_to_num(flat, nan=missing)
        return reordered(flat, "NESTED", "RING") if self.nest else flat

    def restore(self, flat: Map) -> Map:
        """A map of the C++ in the user's form."""
        if self.nest:
            return reordered(flat, "RING", "NESTED")
        if not self.pixell:
            return flat.reshape(self.shape)
        from pixell import enmap

        image: Map = enmap.ndmap(flat.reshape(self.shape), self.wcs)
        return image

    def flat_if_small(self) -> Self:
        """A small CAR image as a plane, by the rule that a sky's TOML file follows."""
        if not str(self.grid).startswith("CAR"):
            return self
        rings = self.grid.rings
        top, bottom = rings[0][0], rings[-1][0]
        y, _, dx, count = rings[len(rings) // 2]
        widths = np.sin([top, y, bottom])
        if widths.max() > 1.04 * widths.min() or count * abs(dx) > math.pi / 6:
            return self
        dy = (bottom - top) / (len(rings) - 1)
        grid = _core.Grid.flat(len(rings), int(count), abs(dy), abs(dx) * math.sin(y), dx * dy > 0)
        return replace(self, grid=grid)

    def cards(self) -> list[str]:
        """The FITS cards that place an image. A bare one is put at (0, 0)."""
        if self.grid.nside:
            return []
        from astropy.wcs import WCS

        wcs = self.wcs
        if wcs is None:
            wcs, rings = WCS(naxis=2), self.grid.rings
            wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
            wcs.wcs.cdelt = np.degrees([-rings[0][2], rings[1][0] - rings[0][0]])
            wcs.wcs.crpix = [(side + 1) / 2 for side in reversed(self.shape)]
        return [card.image for card in wcs.to_header().cards if card.keyword != "WCSAXES"]


def reordered(flat: Map, given: str, wanted: str) -> Map:
    import healpy

    return np.asarray(healpy.reorder(flat, inp=given, out=wanted), dtype=np.float32)


def wcs_from_cards(cards: list[str]) -> Any:
    from astropy.io.fits import Header
    from astropy.wcs import WCS

    return WCS(Header.fromstring("\n".join(cards), sep="\n"))


def image_grid(wcs: Any, rows: int, columns: int) -> _core.Grid:
    """CAR as pixell makes it is on the sphere; any other projection is flat."""
    if wcs.naxis != 2 or not wcs.has_celestial or wcs.wcs.lng != 0:
        raise InputError("the image needs a WCS of longitude and latitude, or else pixel_arcmin")
    (dx, xy), (yx, dy) = np.radians(wcs.pixel_scale_matrix)
    if wcs.wcs.ctype[0].endswith("CAR") and wcs.wcs.crval[1] == xy == yx == 0:
        period = 2 * math.pi / abs(dx)
        if abs(period - round(period)) < 0.01:
            x = math.radians(wcs.wcs.crval[0]) + (1 - wcs.wcs.crpix[0]) * dx
            y = math.pi / 2 - (1 - wcs.wcs.crpix[1]) * dy
            return _core.Grid.car(rows, columns, y, x, -dy, dx)

    def side(across: int, down: int) -> float:
        ends = [
            wcs.pixel_to_world((columns + s * across) / 2, (rows + s * down) / 2) for s in (-1, 1)
        ]
        return float(ends[0].separation(ends[1]).radian)

    if not side(0, 1) * side(1, 0) > 0:
        raise InputError("the centre of the image is off the sky")
    return _core.Grid.flat(rows, columns, side(0, 1), side(1, 0), bool(dx * dy < xy * yx))
