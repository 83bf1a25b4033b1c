"""`skysift stack`, from its arguments to its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs.utils import wcs_to_celestial_frame

from skysift import _core, arguments
from skysift._core import InputError
from skysift.geometry import File, wcs_from_cards
from skysift.methods import ilc
from skysift.results import Estimate, SkyMap
from skysift.sky import Sky
from skysift.stacks.catalogue import positions_of
from skysift.stacks.result import Array, Stack, Stacks

ARCMIN = math.pi / 10800
MOST_RINGS = 24
FRAMES = {"galactic": "galactic", "equatorial": "icrs", "ecliptic": "barycentricmeanecliptic"}


@dataclass(frozen=True)
class Stackable:
    """A map, and what places it on the sky."""

    name: str
    native: _core.Estimate
    cards: list[str]
    settings: Any = None

    @classmethod
    def of(cls, given: SkyMap | File, index: int) -> Self:
        if isinstance(given, SkyMap):
            steps = given.findings.get("scan", {})
            name = " ".join(f"{key}={value:g}" for key, value in steps.items()) or f"map {index}"
            settings = given.weights.settings if isinstance(given, Estimate) else None
            return cls(name, given._native, given._geometry.cards(), settings)
        with arguments.naming("maps"):
            path = Path(given)
        return cls(str(given), *_core.read_estimate(path), _core.read_settings(path))

    def places(self, longitude: Array, latitude: Array, frame: str | None) -> Array:
        """Each object's (y, x) on the grid, in radians; NaN if it has none."""
        grid, wcs = self.native.grid, wcs_from_cards(self.cards) if self.cards else None
        if wcs is None and not grid.curved:
            raise InputError(f"{self.name} has no WCS; stack its saved file, which is given one")
        if frame is not None:
            own = FRAMES.get(self.native.frame)
            if own is None and wcs is not None:
                with arguments.naming(self.name):
                    own = wcs_to_celestial_frame(wcs)
            if own is None:
                raise InputError(
                    f"{self.name} has no coordinate system, so a catalogue cannot be laid on it; "
                    "give its sky `coordinates`"
                )
            turned = SkyCoord(longitude, latitude, unit="deg", frame=frame).transform_to(own)
            longitude, latitude = turned.spherical.lon.deg, turned.spherical.lat.deg
        if grid.curved:
            return np.radians(np.column_stack([90 - latitude, longitude]))
        assert wcs is not None
        column, row = wcs.wcs_world2pix(longitude, latitude, 0)
        (y, x, dx, _), second = grid.rings[:2]
        return np.column_stack([y + row * (second[0] - y), x + column * dx])


def choose_rings(maps: list[Stackable], radius_arcmin: float | None) -> tuple[float, int]:
    """The rings' width in radians, which no pixel exceeds, and their number."""
    pixel = max(one.native.grid.pixel_size for one in maps)
    if radius_arcmin is None:
        return max(pixel, max(one.native.beam_arcmin for one in maps) * ARCMIN / 2), 8
    radius = arguments.number("radius_arcmin", radius_arcmin, "arcmin")
    if not 2 * pixel / ARCMIN <= radius * (1 + 1e-6) <= 300 * pixel / ARCMIN or radius > 1800:
        most = min(300 * pixel / ARCMIN, 1800)
        raise InputError(f"radius_arcmin must lie between {2 * pixel / ARCMIN:.3g} and {most:.3g}")
    rings = min(MOST_RINGS, int(radius * ARCMIN / pixel + 1e-5))
    return radius * ARCMIN / rings, rings


def leaked(maps: list[Stackable], spectrum: Any, sky: Sky) -> list[Stackable]:
    """What each map holds of a foreground: a map of it that is free of their signal, through each
    one's response to it in every band."""
    response = sky.response(spectrum)
    for one in maps:
        settings = one.settings or {}
        if settings.get("command") != "ilc" or settings["field"] != "T":
            raise InputError(f"{one.name}: leakage needs an output of `ilc` or `scan`, in T")
        if len(one.native.findings["bands"][0]["weights"]) != len(response):
            raise InputError(f"{one.name} was not made from this sky's {len(response)} channels")
        if settings["target"] != maps[0].settings["target"]:
            raise InputError(f"{one.name}: leakage needs maps of the same target")
    foreground = ilc(sky._without_splits(), target=spectrum, deproject=maps[0].settings["target"])
    result = []
    for one in maps:
        if one.native.grid.size != foreground._native.grid.size:
            raise InputError(f"{one.name} does not have this sky's pixels")
        if not math.isclose(one.native.beam_arcmin, foreground.beam_arcmin, rel_tol=1e-3):
            raise InputError(f"{one.name} does not have this sky's beam; set its `beam_arcmin`")
        bands = one.native.findings["bands"]
        ell, band = np.unique([entry["ell"] for entry in bands], return_inverse=True)
        passed = np.array([entry["weights"] for entry in bands]) @ response
        means = np.bincount(band, passed) / np.bincount(band)  # regions share their multipoles
        native = _core.filtered(foreground._native, ell.tolist(), means.tolist())
        result.append(Stackable(one.name, native, foreground._geometry.cards() or one.cards))
    return result


def measure(
    given: list[Any],
    catalogue: Any,
    columns: Sequence[str] | None,
    radius_arcmin: float | None,
    leakage: Any,
    sky: Sky | File | None,
) -> Stacks:
    if not given or (leakage is None) != (sky is None):
        raise InputError("give one map or more; `leakage` and `sky` go together")
    positions = positions_of(catalogue, columns)
    maps = [Stackable.of(one, index) for index, one in enumerate(given)]
    step, rings = choose_rings(maps, radius_arcmin)
    files = [Path(one) for one in (*given, catalogue) if isinstance(one, str | Path)]
    settings = _core.provenance("stack", {})
    if sky is not None:
        sky = sky if isinstance(sky, Sky) else Sky.from_toml(sky)
        settings["leakage"] = arguments.spectrum("leakage", leakage)
        maps += leaked(maps, leakage, sky)
        files += sky._files

    reach = rings + max(1, rings // 2)  # the further rings give each object's background
    places = [one.places(*positions) for one in maps]
    means = [
        np.reshape(_core.ring_means(one.native, where.tolist(), step, reach), (-1, reach))
        for one, where in zip(maps, places, strict=True)
    ]
    used = np.isfinite(means).all(axis=(0, 2))
    if used.sum() < 2:
        raise InputError(
            f"{used.sum()} of the catalogue's {len(used)} objects lie inside the maps' masks, and a "
            "stack needs 2; check its columns and its units"
        )
    stacks = []
    for one, where, values in zip(maps, places, means, strict=True):
        levels = np.average(values[used, rings:], axis=1, weights=np.arange(rings, reach) + 0.5)
        image = _core.mean_stamp(one.native, where[used].tolist(), levels.tolist(), step, reach)
        profiles = values[used, :rings] - levels[:, None]
        stacks.append(
            Stack(one.name, one.native.unit, profiles, np.reshape(image, (2 * reach + 1, -1)))
        )
    if sky is not None:
        pairs = zip(stacks, stacks[len(given) :], strict=False)
        stacks = [replace(own, leakage=replace(part, unit=own.unit)) for own, part in pairs]
    return Stacks(stacks, np.linspace(0, rings * step / ARCMIN, rings + 1), used, settings, files)
