"""Maps of the foregrounds in each channel. docs/foregrounds.md has the method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from skysift import _core
from skysift.geometry import File, Json, Map
from skysift.methods import require
from skysift.options import GnilcOptions, as_json
from skysift.results import SkyMap
from skysift.sky import Sky


@dataclass(frozen=True, eq=False, repr=False)
class Foregrounds:
    """What `gnilc` found."""

    channels: dict[int, SkyMap]
    """Each channel's foregrounds in uK_CMB, by its index in the sky."""

    settings: Json
    _components: SkyMap
    _files: list[Path]

    @property
    def bands(self) -> list[Json]:
        """Each band's name, its central multipole, and its mean number of components."""
        return list(self._components.findings["bands"])

    @property
    def components(self) -> dict[str, Map]:
        """The number of foreground components in each pixel, by the band's name."""
        maps, restore = self._components._native.extras, self._components._geometry.restore
        return {band["name"]: restore(maps[band["name"]]) for band in self.bands}

    def save(self, folder: File) -> None:
        """Writes the files that the command would."""
        maps = {index: one._native for index, one in self.channels.items()}
        cards = self._components._geometry.cards()
        _core.write_foregrounds(
            folder, maps, self._components._native, cards, self.settings, self._files
        )


def gnilc(sky: Sky, *, nuisance: Sky | None = None, **options: Unpack[GnilcOptions]) -> Foregrounds:
    """Each channel less the CMB and its noise, by the generalised needlet ILC.

    The noise comes from the splits, or else from `depth`, in uK_CMB arcmin for each channel.
    `channels` chooses some, by name or in GHz. `nuisance` is a simulated sky of what else to leave
    out, such as the CIB.
    """
    require(Sky, sky=sky, nuisance=nuisance)
    json = sky._suited(as_json(options, GnilcOptions))
    maps, components, used = _core.gnilc(sky._native, json, nuisance._native if nuisance else None)
    return Foregrounds(
        {index: SkyMap(native, sky._geometry) for index, native in maps.items()},
        _core.provenance("gnilc", used),
        SkyMap(components, sky._geometry),
        sky._files + (nuisance._files if nuisance else []),
    )
