"""What the methods return. Each saves to the file that the command would write."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skysift import _core, arguments
from skysift._core import InputError
from skysift.geometry import File, Geometry, Json, Map
from skysift.sky import Sky

if TYPE_CHECKING:
    from skysift._learn import Cleaner, Pooled, Pooling
    from skysift.patches import PatchSet


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    """Plain data, with the settings and the files that made it."""

    _kind: ClassVar[str]
    _record: _core.Record
    settings: Json
    _files: list[Path]

    def save(self, path: File) -> None:
        _core.check_outputs([path], self._files)
        self._record.write(path, self._kind, self.settings)

    @classmethod
    def _read(cls, path: File, index: int) -> Self:
        record = _core.Record.read(path, cls._kind, index)
        if "error" in record.header:
            raise InputError(f"{path} has no weights for patch {index}, whose fit failed")
        return cls(record, _core.read_settings(path), [Path(path)])


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Saved):
    """All that `ilc` or `clean` fitted, to be applied to other maps."""

    _kind = "weights"
    _sky: Sky | None = None  # without its maps
    _ready: list[_core.Replay] = field(default_factory=list)

    @classmethod
    def load(cls, path: File, patch: int = 0, *, sky: Sky | None = None) -> Self:
        """Those of a sky, or of one patch of a set. `apply` needs a `sky` like theirs."""
        if sky is not None and not isinstance(sky, Sky):
            raise InputError(f"sky: expected a Sky, not a {type(sky).__name__}")
        return replace(cls._read(path, patch), _sky=sky._bare() if sky else None)

    def apply(self, arrays: Sequence[ArrayLike] | NDArray[Any]) -> "Estimate":
        """The estimate from other maps: an array for each channel, in the form and unit of its own."""
        if self._sky is None:
            raise InputError("these weights do not know their channels; use load(path, sky=sky)")
        return self._applied_to(self._sky._holding(arrays))

    def _applied_to(self, sky: Sky) -> "Estimate":
        if self.settings["command"] != "ilc":
            raise InputError("these weights are for `clean`")
        if not self._ready:
            self._ready.append(_core.Replay(self._record))
        settings = {k: v for k, v in self.settings.items() if k not in ("input", "files")}
        weights = replace(
            self, settings=settings, _files=self._files + sky._files, _sky=sky._bare()
        )
        return Estimate(self._ready[0].apply(sky._native), sky._geometry, weights)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self._record, self.settings, self._files, self._sky)

    def response(self, spectrum: str | ArrayLike) -> list[float]:
        """Each band's mean response to a unit amplitude of any spectrum."""
        if self.settings["command"] != "ilc":
            raise InputError("only the weights of `ilc` have a response")
        return _core.response(self._record, arguments.spectrum("spectrum", spectrum))


@dataclass(frozen=True, eq=False, repr=False)
class Model(Saved):
    """A trained network."""

    _kind = "model"
    _cleaners: dict[str, "Cleaner"] = field(default_factory=dict)
    _poolings: "WeakKeyDictionary[PatchSet, Pooling]" = field(default_factory=WeakKeyDictionary)

    @classmethod
    def load(cls, path: File) -> Self:
        return cls._read(path, 0)

    @property
    def info(self) -> Json:
        """The recipe, the instrument that it is valid for, and the history of its training."""
        return self._record.header

    def __reduce__(self) -> tuple[type[Self], tuple[_core.Record, Json, list[Path]]]:
        """A pickle leaves out the networks, which are built again where they are needed."""
        return type(self), (self._record, self.settings, self._files)

    def _cleaner(self, device: str) -> "Cleaner":
        from skysift._learn import Cleaner

        if device not in self._cleaners:
            self._cleaners[device] = Cleaner(self._record, device)
        return self._cleaners[device]

    def _pooled(self, device: str, patches: "PatchSet", number: int) -> "Pooled":
        """What the rest of a set says of the network. The set is judged only once."""
        if patches not in self._poolings:
            self._poolings[patches] = self._cleaner(device).pool(patches._native)
        return self._poolings[patches].of_patch(number)


def read_sky_for(path: File, field: str, model: Model | None) -> Sky:
    """A sky as the command reads it: with T beside the field, if a model looks at that."""
    return Sky.from_toml(path, field, bool(model and model.info.get("temperature")))


@dataclass(frozen=True, eq=False, repr=False)
class SkyMap:
    """A map with its beam and mask. Its arrays are read-only, with NaN where there is no answer."""

    _native: _core.Estimate
    _geometry: Geometry

    @property
    def map(self) -> Map:
        """In the form of the finest channel's maps; for the field QU, Q and U along a first axis."""
        return self._restore(self._native.maps)

    @property
    def mask(self) -> Map | None:
        """The sky's mask, with 0 in painted holes and where there is no answer; None if all 1."""
        mask = self._native.mask
        return None if mask is None else self._geometry.restore(mask)

    def _restore(self, flats: list[Map]) -> Map:
        maps = [self._geometry.restore(flat) for flat in flats]
        if len(maps) == 1:
            return maps[0]
        both = np.empty_like(maps[0], shape=(2, *maps[0].shape))
        both[:] = maps
        return both

    @property
    def unit(self) -> str:
        return self._native.unit

    @property
    def beam(self) -> NDArray[np.float64]:
        """The B_ell that the map really has, without the pixel window."""
        return np.array(self._native.beam)

    @property
    def beam_arcmin(self) -> float:
        return self._native.beam_arcmin

    @property
    def findings(self) -> Json:
        """Mean weights and sensitivities by band, and what the guard found."""
        return self._native.findings

    @property
    def wcs(self) -> Any:
        """An image's astropy WCS, or None."""
        return self._geometry.wcs

    @property
    def pixels(self) -> NDArray[np.int64] | None:
        """For a sky read from partial HEALPix files, the RING number of each value in `map`."""
        return self._geometry.pixels


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(SkyMap):
    """A separated component. Its arrays are read-only, with NaN where there is no answer."""

    weights: Weights

    @property
    def splits(self) -> list[Map]:
        """Each split through the frozen weights, like `map`; none unless the channels have them."""
        return [self._restore(maps) for maps in self._native.splits]

    @property
    def noise(self) -> Map | None:
        """A draw of the noise in `map`, from the splits' differences."""
        return self._restore(self._native.noise) if self._native.noise else None

    @property
    def variance(self) -> Map | None:
        """The variance of the noise in each pixel of `map`: a smooth estimate from the splits."""
        return self._restore(self._native.variance) if self._native.variance else None

    @property
    def extras(self) -> dict[str, Map]:
        """After `clean`, "correction": the network's prediction, before the guard."""
        return {name: self._geometry.restore(flat) for name, flat in self._native.extras.items()}

    def save(self, path: File) -> None:
        """Writes FITS; HEALPix is in RING order."""
        _core.check_outputs([path], self.weights._files)
        self._native.write(path, self._geometry.cards(), self.weights.settings)
