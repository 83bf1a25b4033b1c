"""Stacks of maps on a catalogue. docs/stacks.md has the method."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from skysift.geometry import File
from skysift.results import SkyMap
from skysift.sky import Sky
from skysift.stacks.result import Stack, Stacks

__all__ = ["Stack", "Stacks", "stack"]


def stack(
    maps: SkyMap | File | Sequence[SkyMap | File],
    catalogue: Any,
    *,
    columns: Sequence[str] | None = None,
    radius_arcmin: float | None = None,
    leakage: str | ArrayLike | None = None,
    sky: Sky | File | None = None,
) -> Stacks:
    """The mean profile and image of each map, over the objects that all of them cover.

    `catalogue` is a file, an astropy Table or SkyCoord, or rows of longitude and latitude in
    degrees, in the maps' frame. With a spectrum as `leakage`, and the `sky` that the maps were
    made from, each stack also shows how much of it is that foreground.
    """
    from skysift.stacks.measure import measure  # astropy takes a while to load

    listed = list(maps) if isinstance(maps, Sequence) and not isinstance(maps, str) else [maps]
    return measure(listed, catalogue, columns, radius_arcmin, leakage, sky)
