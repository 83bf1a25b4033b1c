"""Channels and skies. Their arguments are the keys of a sky's TOML file."""

import copy
import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skysift import _core, arguments
from skysift._core import InputError
from skysift.arguments import flag, naming, number, numbers, text, whole, without_unit
from skysift.geometry import File, Geometry, Json, Map, wcs_from_cards

if TYPE_CHECKING:
    from skysift.patches import PatchSet


def beam_of(beam_arcmin: float | None, beam: ArrayLike | None) -> _core.Beam | None:
    if beam is None and beam_arcmin is None:
        return None
    if beam is None:
        width = number("beam_arcmin", beam_arcmin, "arcmin")
        with naming("beam_arcmin"):
            return _core.Beam(width)
    response = numbers("beam", beam)
    if beam_arcmin is not None:
        raise InputError("give either beam_arcmin, or beam as B_ell from ell = 0")
    if np.ndim(beam) != 1:
        raise InputError(f"beam: expected B_ell from ell = 0, not the shape {np.shape(beam)}")
    with naming("beam"):
        return _core.Beam(list(map(float, range(len(response)))), response)


def bandpass_of(
    freq_ghz: float | None, table: tuple[ArrayLike, ArrayLike] | None, weighting: str, survey: str
) -> _core.Bandpass:
    if table is None and freq_ghz is None:
        raise InputError("a channel needs freq_ghz or bandpass")
    ghz = 0 if freq_ghz is None else number("freq_ghz", freq_ghz, "GHz")
    if table is None:
        with naming("freq_ghz"):
            return _core.Bandpass(ghz)
    if not isinstance(table, Sized) or len(table) != 2 or np.size(table[0]) != np.size(table[1]):
        raise InputError("a bandpass is two arrays of one length: GHz, and transmission")
    columns = numbers("bandpass", table[0], "GHz"), numbers("bandpass", table[1])
    origin = text("bandpass_weighting", weighting), text("instrument", survey)
    with naming("bandpass"):
        return _core.Bandpass.of_table(*columns, ghz, *origin)


def depth_of(hits: ArrayLike | None, inverse_variance: ArrayLike | None) -> Any:
    if hits is not None and inverse_variance is not None:
        raise InputError("give hits or inverse_variance, not both")
    return without_unit(inverse_variance if hits is None else hits)[0]


def is_in(channel: _core.Channel, unit: str) -> bool:
    """Whether a quantity's unit is the channel's. Astropy has one kelvin for K_CMB and K_RJ."""
    probe = channel.copy()
    for spelling in [unit, unit + "_RJ"] if unit.endswith("K") else [unit]:
        probe.set_unit(spelling)
        if math.isclose(probe.to_uk, channel.to_uk):
            return True
    return False


def stokes_of(maps: ArrayLike, channel: _core.Channel, geometry: Geometry) -> _core.Stokes:
    values, unit = without_unit(maps)
    if unit and not channel.is_template and not is_in(channel, unit):
        raise InputError(f"they are in {unit}, which is not the channel's unit")
    array, flatten = np.ma.asanyarray(values), geometry.flatten
    if array.ndim == len(geometry.shape):
        return _core.Stokes(flatten(array), None, None)
    if array.ndim == 0 or not 1 <= len(array) <= 3:
        raise InputError(f"expected T, (Q, U) or (T, Q, U), not the shape {array.shape}")
    planes = [flatten(plane) for plane in array]
    if len(planes) == 1:
        return _core.Stokes(planes[0], None, None)
    t = planes[0] if len(planes) == 3 else None
    q, u = planes[-2], -planes[-1] if geometry.iau else planes[-1]
    if geometry.placement:
        q, u = geometry.placement.refer_to_axes(geometry.flat_pol, q, u)
    return _core.Stokes(t, q, u)


class Channel:
    """One frequency's maps: T, (Q, U) or (T, Q, U).

    `maps` is a HEALPix array, a pixell map, or an image with `pixel_arcmin`. Contiguous float32
    is used in place, so leave it unchanged for as long as the channel is in use. NaN, UNSEEN and
    masked pixels have no data. `bandpass` is (GHz, transmission); `beam` and `transfer` are
    functions of ell from 0; `splits` are two or more arrays like `maps`. `mask` is 0 where the
    channel has no data, and `hits` (or `inverse_variance`) is its depth, in any unit. Astropy's
    quantities are converted, and maps that are quantities need no `unit`.
    """

    def __init__(
        self,
        maps: ArrayLike,
        *,
        freq_ghz: float | None = None,
        bandpass: tuple[ArrayLike, ArrayLike] | None = None,
        bandpass_weighting: str = "",
        instrument: str = "",
        beam_arcmin: float | None = None,
        beam: ArrayLike | None = None,
        unit: str | None = None,
        nest: bool = False,
        pixel_arcmin: float | None = None,
        coordinates: str | None = None,
        polcconv: str = "COSMO",
        flat_pol: bool | None = None,
        gain_error: float | None = None,
        beam_error: float | None = None,
        template: bool = False,
        splits: Sequence[ArrayLike] | None = None,
        mask: ArrayLike | None = None,
        hits: ArrayLike | None = None,
        inverse_variance: ArrayLike | None = None,
        transfer: ArrayLike | None = None,
        fourier_cut: tuple[float, float] = (0, 0),
        pixel_window: bool = True,
        name: str = "",
    ) -> None:
        if text("polcconv", polcconv).upper() not in ("COSMO", "IAU"):
            raise InputError(f"polcconv is IAU or COSMO, not {polcconv}")
        if splits is not None and not (
            isinstance(splits, Sized) and 2 <= len(splits) <= _core.MAX_SPLITS
        ):
            raise InputError(f"splits are two arrays like maps, or more, up to {_core.MAX_SPLITS}")
        cut = numbers("fourier_cut", fourier_cut)
        if len(cut) != 2 or min(cut) < 0:
            raise InputError("fourier_cut is (l_x, l_y), neither of them negative")
        own_beam = beam_of(beam_arcmin, beam)
        if own_beam is None:
            raise InputError("a channel needs beam_arcmin (0 for none) or beam")
        if pixel_arcmin is not None:
            pixel_arcmin = number("pixel_arcmin", pixel_arcmin, "arcmin")
        nest = flag("nest", nest)
        with naming("maps"):
            self._geometry = Geometry.of(maps, nest, pixel_arcmin)
            own_unit = without_unit(maps)[1]
        self._errors = (
            None if gain_error is None else number("gain_error", gain_error),
            None if beam_error is None else number("beam_error", beam_error),
        )
        self._native = native = _core.Channel()
        frame = text("coordinates", coordinates or self._geometry.frame)
        with naming("coordinates"):
            native.place(self._geometry.grid, frame)
        native.mask = self._footprint("mask", mask, frame)
        native.hits = self._footprint("hits", depth_of(hits, inverse_variance), frame)
        native.name, native.beam, native.fourier_cut = text("name", name), own_beam, cut
        native.is_template = flag("template", template)
        native.has_pixel_window = flag("pixel_window", pixel_window)
        native.transfer = [] if transfer is None else numbers("transfer", transfer)
        if not template:
            native.bandpass = bandpass_of(freq_ghz, bandpass, bandpass_weighting, instrument)
            if unit is None and not own_unit:
                raise InputError('a channel needs a unit, for example unit="K_CMB"')
            with naming("unit"):
                native.set_unit(own_unit if unit is None else str(unit))
        flat_pol = None if flat_pol is None else flag("flat_pol", flat_pol)
        self._geometry = replace(self._geometry, iau=polcconv.upper() == "IAU", flat_pol=flat_pol)
        with naming("maps"):
            native.maps = stokes_of(maps, native, self._geometry)
        if splits is not None:
            with naming("splits"):
                native.splits = [stokes_of(split, native, self._geometry) for split in splits]

    def _footprint(self, name: str, values: ArrayLike | None, frame: str) -> _core.Layer | None:
        if values is None:
            return None
        with naming(name):
            layer = self._geometry.layer(values, 0, frame)
            layer.check_footprint()
        return layer


class Sky:
    """Channels that see the same sky, and how to combine them.

    `mask`, `inpaint`, `regions` and `hits` are arrays in the form of the finest channel's, though
    HEALPix and pixell ones may have other pixels. `needlets` holds fwhm_arcmin, peaks, or edges
    and widths.
    """

    _member: "tuple[PatchSet, int] | None" = None  # the set that a patch is from, and its number

    def __init__(
        self,
        channels: Sequence[Channel],
        *,
        beam_arcmin: float | None = None,
        beam: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        inpaint: ArrayLike | None = None,
        regions: ArrayLike | None = None,
        hits: ArrayLike | None = None,
        inverse_variance: ArrayLike | None = None,
        needlets: Mapping[str, ArrayLike] | None = None,
        lmax: int = 0,
        taper_width: int = 0,
        gain_error: float = 0.005,
        beam_error: float = 0,
        coordinates: str = "unknown",
        assume_flat: bool = False,
    ) -> None:
        if len(channels) < 2:
            raise InputError(f"a sky needs at least 2 channels, not {len(channels)}")
        if not all(isinstance(channel, Channel) for channel in channels):
            raise InputError("channels: expected a list of skysift.Channel")
        gain_error, beam_error = number("gain_error", gain_error), number("beam_error", beam_error)
        natives = [channel._native.copy() for channel in channels]
        geometries = [channel._geometry for channel in channels]
        for i, (channel, one) in enumerate(zip(channels, natives, strict=True)):
            gain, width = channel._errors
            one.name = one.name or str(i + 1)
            one.gain_error = gain_error if gain is None else gain
            one.beam_error = beam_error if width is None else width
            geometries[0].require_same_place(geometries[i])
        if geometries[0].placement and not flag("assume_flat", assume_flat):
            geometries[0].placement.require_flat_enough()
        coordinates = text("coordinates", coordinates)
        with naming("coordinates"):
            native = _core.Sky(natives, coordinates)
        self._adopt(native, geometries)
        native.beam = beam_of(beam_arcmin, beam)
        native.lmax, native.taper_width = whole("lmax", lmax), whole("taper_width", taper_width)
        native.mask = self._layer("mask", mask, 0)
        native.inpaint = self._layer("inpaint", inpaint, 0)
        native.regions = self._layer("regions", regions, -1)
        native.hits = self._layer("hits", depth_of(hits, inverse_variance), 0)
        if needlets is not None:
            if set(needlets) not in ({"fwhm_arcmin"}, {"peaks"}, {"edges"}, {"edges", "widths"}):
                raise InputError("needlets holds fwhm_arcmin, peaks, or edges (with widths)")
            units = {"fwhm_arcmin": "arcmin", "peaks": "", "edges": "", "widths": ""}
            lists = (numbers("needlets", needlets.get(key, []), units[key]) for key in units)
            native.bands = _core.Bands(*lists)
        native.check("T" if natives[0].maps.t is not None else "B")
        native.flatten_small_car()
        pairs = zip(geometries, native.channels, strict=True)
        self._geometries = [replace(geometry, grid=one.grid) for geometry, one in pairs]

    @classmethod
    def from_toml(cls, path: File, field: str = "T", temperature: bool = False) -> Self:
        """Reads a sky's file, and of its maps those that `field` needs; if asked, T as well."""
        return cls._from_file(*_core.read_sky(path, field, temperature))

    @classmethod
    def _from_file(cls, native: _core.Sky, cards: list[str], files: list[Path]) -> Self:
        sky = cls._wrap(native, scalar=False)
        sky._files = files
        if cards:
            sky._geometries[native.finest] = Geometry(sky._geometry.grid, wcs=wcs_from_cards(cards))
        return sky

    @classmethod
    def _wrap(cls, native: _core.Sky, scalar: bool) -> Self:
        sky = cls.__new__(cls)
        sky._adopt(native, [Geometry(channel.grid) for channel in native.channels])
        sky._scalar = scalar
        return sky

    def _adopt(self, native: _core.Sky, geometries: list[Geometry]) -> None:
        self._native = native
        self._geometries = geometries
        self._scalar = False  # whether the maps are a patch set's, already of the wanted field
        self._files: list[Path] = []

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle stands alone, without the set that it came from."""
        return self.__dict__ | {"_member": None}

    def _suited(self, options: Json) -> Json:
        """A method's options, with the field that these maps are separated as."""
        if not self._scalar:
            self._require_read(options.get("field", "T"))
            return options
        return options | {"field": _core.field_in_patches(options.get("field", "T"))}

    def _require_read(self, field: str) -> None:
        """Refuses a field whose maps `from_toml` was not asked for."""
        maps = self._native.channels[0].maps
        held = {"T": maps.t, "E": maps.q, "B": maps.q, "QU": maps.q}
        if self._files and not self._scalar and held.get(field.upper(), True) is None:
            raise InputError(
                f'the sky was read without the maps of field {field}; use from_toml(path, "{field}")'
            )

    def _with(self, native: _core.Sky) -> Self:
        sky = copy.copy(self)
        sky._native = native
        return sky

    def _bare(self) -> Self:
        return self._with(self._native.with_maps([]))

    def _without_splits(self) -> Self:
        return self._with(self._native.with_maps([one.maps for one in self._native.channels]))

    def _holding(self, arrays: Sequence[ArrayLike] | NDArray[Any]) -> Self:
        """The same channels with other maps."""
        channels, maps = self._native.channels, []
        if not isinstance(arrays, Sized) or len(arrays) != len(channels):
            raise InputError(f"arrays: expected one for each of the {len(channels)} channels")
        for values, channel, geometry in zip(arrays, channels, self._geometries, strict=True):
            with naming(f"channel {channel.name}"):
                maps.append(stokes_of(values, channel, geometry))
        return self._with(self._native.with_maps(maps))

    @property
    def _geometry(self) -> Geometry:
        return self._geometries[self._native.finest]

    def _layer(self, name: str, values: ArrayLike | None, missing: float) -> _core.Layer | None:
        with naming(name):
            return None if values is None else self._geometry.layer(values, missing)

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self._native.channels]

    def maps(self, channel: int) -> dict[str, Map]:
        """A channel's maps by "T", "Q" and "U", in its own unit."""
        maps, restore = self._native.channels[channel].maps, self._geometries[channel].restore
        planes = {"T": maps.t, "Q": maps.q, "U": maps.u}
        return {name: restore(plane) for name, plane in planes.items() if plane is not None}

    def response(self, spectrum: str | ArrayLike) -> list[float]:
        """Each channel's response to a unit amplitude, in uK_CMB."""
        return self._native.response(arguments.spectrum("spectrum", spectrum))

    def __repr__(self) -> str:
        return f"<Sky of {len(self.names)} channels: {self._geometry.grid}>"
