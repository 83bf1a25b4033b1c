"""Skies whose signal is known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skysift import _core
from skysift.geometry import File, Map
from skysift.sky import Sky

type Recipe = tuple[Callable[[Path], object], tuple[Path]]


@dataclass(frozen=True)
class Patch:
    """A sky, and its true components at the output's beam, by name: "cmb", "y"."""

    sky: Sky
    truth: dict[str, Map]

    @classmethod
    def _wrap(cls, native: _core.Sky, truth: dict[str, Map], scalar: bool) -> Self:
        sky = Sky._wrap(native, scalar)
        return cls(sky, {name: sky._geometry.restore(flat) for name, flat in truth.items()})


class PatchSet:
    """Flat patches that are read from a file, or simulated, as they are asked for."""

    def __init__(self, path: File) -> None:
        self._native = _core.open_patch_set(path)
        self._files = _core.patch_set_files(path)
        self._recipe: Recipe = PatchSet, (Path(path).absolute(),)

    def __reduce__(self) -> Recipe:
        """A pickle holds the name of the file, not the patches."""
        return self._recipe

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, index: int) -> Patch:
        number = range(len(self))[index]
        patch = Patch._wrap(*self._native.patch(number), scalar=True)
        patch.sky._files, patch.sky._member = self._files, (self, number)
        return patch

    def __iter__(self) -> Iterator[Patch]:
        return (self[index] for index in range(len(self)))


def simulate(toml: File) -> PatchSet | Patch:
    """The patches that a simulation's file describes; or, if it gives nside, the one whole sky."""
    simulation = _core.Simulation.read(toml)
    if simulation.nside:
        return Patch._wrap(*simulation.sphere(), scalar=False)
    patches = PatchSet.__new__(PatchSet)
    patches._native, patches._files = simulation.patches(), [Path(toml)]
    patches._recipe = simulate, (Path(toml).absolute(),)
    return patches
