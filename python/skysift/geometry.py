"""Between the arrays of NumPy, healpy and pixell, and the flat float32 maps of the C++."""

import math
import os
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skysift import _core
from skysift._core import UNSEEN_BELOW, InputError
from skysift.arguments import without_unit

type Map = NDArray[np.float32]
type File = str | PathLike[str]
type Json = dict[str, Any]


@dataclass(frozen=True)
class Geometry:
    """A grid, and the form in which the user holds maps on it."""

    grid: _core.Grid
    nest: bool = False
    wcs: Any = None
    placement: _core.Placement | None = None  # of a pixell map
    iau: bool = False  # with `flat_pol`: the conventions of the Q and U that the user gives
    flat_pol: bool | None = None

    @classmethod
    def of(cls, maps: ArrayLike, nest: bool, pixel_arcmin: float | None) -> Self:
        """That of an array whose last axis is HEALPix, or whose last two are an image."""
        if isinstance(maps, str | os.PathLike):
            raise InputError("expected an array, not a file's name; Sky.from_toml reads files")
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
        if pixel_arcmin is not None:
            return cls(_core.Grid.flat(rows, columns, pixel_arcmin))
        try:
            placement = _core.Placement.of_image(cards_of(wcs), rows, columns)
        except InputError as error:
            raise InputError(f"{error}; or give pixel_arcmin to take it as flat") from None
        return cls(placement.grid, wcs=wcs, placement=placement)

    @property
    def frame(self) -> str:
        return self.placement.frame if self.placement else "unknown"

    def require_same_place(self, other: Self) -> None:
        """Refuses a flat image that cannot be combined with this one pixel by pixel."""
        if self.placement and other.placement:
            self.placement.require_same_place(other.placement)
        elif self.placement is not other.placement and not (self.grid.nside or other.grid.nside):
            raise InputError("give every image a WCS, or every image pixel_arcmin")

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
        values = without_unit(values, "")[0]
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

    def layer(self, values: ArrayLike, missing: float, frame: str = "unknown") -> _core.Layer:
        """A mask, labels or hits for maps of this form; in `frame`, unless they state another."""
        if not self.grid.nside and not (self.placement and hasattr(values, "wcs")):
            return _core.Layer(self.grid, frame, self.flatten(values, missing))
        theirs = self.of(values, self.nest, None)
        self.require_same_place(theirs)
        frame = frame if frame != "unknown" and theirs.frame == self.frame else theirs.frame
        return _core.Layer(theirs.grid, frame, theirs.flatten(values, missing))

    def restore(self, flat: Map) -> Map:
        """A map of the C++ in the user's form."""
        if self.nest:
            return reordered(flat, "RING", "NESTED")
        if not self.placement:
            return flat.reshape(self.shape)
        from pixell import enmap

        image: Map = enmap.ndmap(flat.reshape(self.shape), self.wcs)
        return image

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
        return cards_of(wcs)


def cards_of(wcs: Any) -> list[str]:
    return [card.image for card in wcs.to_header().cards if card.keyword != "WCSAXES"]


def reordered(flat: Map, given: str, wanted: str) -> Map:
    import healpy

    return np.asarray(healpy.reorder(flat, inp=given, out=wanted), dtype=np.float32)


def wcs_from_cards(cards: list[str]) -> Any:
    from astropy.io.fits import Header
    from astropy.wcs import WCS

    return WCS(Header.fromstring("\n".join(cards), sep="\n"))
