"""What spectra are measured from: outputs of `ilc` and `clean`, and tracer maps."""

import itertools
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS, FITSFixedWarning

from skysift import _core
from skysift._core import UNSEEN_BELOW, InputError
from skysift.geometry import File, Json, cards_of, reordered
from skysift.power.pixels import ARCMIN, Array, Pixels


@dataclass
class Source:
    """One sky's maps. Each entry of `splits` has the shape (planes, *pixels.shape)."""

    name: str
    pixels: Pixels
    letters: str  # "T", "y", "E", "B", "EB", ...; "X" for a tracer
    splits: list[Any]  # or the one map, of a sky that has none
    mask: Array
    frame: str = "unknown"
    unit: str = ""
    beam: Array | None = None
    has_pixel_window: bool = True
    variance: Array | None = None
    residuals: list[Any] = field(default_factory=list)
    cautious: list[Any] = field(default_factory=list)
    brightness: Array | None = None
    findings: Json = field(default_factory=dict)

    def transfer(self, lmax: int) -> Array:
        """The beam times the pixel window, up to lmax."""
        window = self.pixels.window(lmax) if self.has_pixel_window else np.ones(lmax + 1)
        if self.beam is None:
            return window
        return window * np.interp(np.arange(lmax + 1), range(len(self.beam)), self.beam, right=0)


def planes_of(hdu: Any) -> Any:
    """An extension's maps along a first axis, on the whole sphere in RING order, with NaN."""
    if hdu.is_image:
        maps = np.array(hdu.data, np.float32).reshape(-1, *hdu.data.shape[-2:])
    else:
        columns = [hdu.data[name].ravel() for name in hdu.columns.names]
        partial = hdu.header.get("INDXSCHM") == "EXPLICIT"
        maps = np.full((len(columns) - partial, 12 * hdu.header["NSIDE"] ** 2), np.nan, np.float32)
        maps[:, columns[0] if partial else slice(None)] = columns[partial:]
        if hdu.header.get("ORDERING", "").startswith("NEST"):
            maps = np.array([reordered(one, "NESTED", "RING") for one in maps])
    maps[maps < UNSEEN_BELOW] = np.nan
    return maps


def pixels_of(hdu: Any, shape: tuple[int, ...]) -> Pixels:
    if not hdu.is_image:
        return Pixels(shape)
    with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
        wcs = WCS(hdu.header, naxis=2)
    if "FLATDX" in hdu.header:
        steps = hdu.header["FLATDY"] * ARCMIN, hdu.header["FLATDX"] * ARCMIN
        return Pixels(shape, wcs, steps, hdu.header["FLATAXES"])
    grid = _core.Placement.of_image(cards_of(wcs), *shape).grid
    first, second = grid.rings[:2]
    return Pixels(shape, wcs, None if grid.curved else (second[0] - first[0], first[2]))


def read_source(path: File, name: str | None = None) -> Source:
    """An output with all that it carries, or else the first map of any file, as a tracer."""
    about = _core.describe_file(path, [])
    if about["kind"] != "map":
        raise InputError(f"{path}: expected a FITS map, not a file of the kind '{about['kind']}'")
    with fits.open(path) as file:
        first = next(hdu for hdu in file if hdu.header.get("NAXIS", 0) >= 2)
        maps = planes_of(first)
        pixels, kind = pixels_of(first, maps.shape[1:]), first.header.get("FIELD")
        source = Source(name or str(path), pixels, "X", [maps[:1]], np.isfinite(maps[0]) * 1.0)
        source.frame, source.unit = about["coordinates"], about["unit"]
        if "BEAM" not in file or "SKYSIFT" not in file:
            return source

        def numbered(stem: str) -> list[Any]:
            names = (f"{stem}{k}" for k in itertools.count())
            return [planes_of(file[one]) for one in itertools.takewhile(file.__contains__, names)]

        target = about["settings"].get("target", "cmb").split(":")[0]
        scalar = {"cmb": "T", "y": "y"}.get(target, "S")
        source.letters = {"T": scalar, "QU": "EB"}.get(kind, kind)
        source.splits = numbered("SPLIT") or [maps]
        source.residuals, source.cautious = numbered("RESIDUAL"), numbered("CAUTIOUS")
        source.findings = about["settings"].get("findings") or {}
        source.beam = np.array(file["BEAM"].data["B_ELL"], float)
        source.has_pixel_window = first.header.get("PIXWIN", True)
        if "MASK" in file:
            source.mask *= np.nan_to_num(planes_of(file["MASK"])[0])
        if "VARIANCE" in file:
            source.variance = np.nan_to_num(planes_of(file["VARIANCE"]).mean(axis=0, dtype=float))
        if "BRIGHTNESS" in file:
            source.brightness = np.nan_to_num(planes_of(file["BRIGHTNESS"])[0]).astype(float)
    return source


def require_same_pixels(ours: Source, theirs: Source) -> None:
    if not ours.pixels.same_as(theirs.pixels):
        raise InputError(f"{theirs.name} does not have the pixels of {ours.name}; resample it")
    if len({ours.frame, theirs.frame} - {"unknown"}) > 1:
        raise InputError(
            f"{theirs.name} is in {theirs.frame} coordinates and {ours.name} in {ours.frame}"
        )
