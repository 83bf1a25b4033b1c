"""Stacks, and their files."""

import io
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skysift import _core
from skysift.geometry import File, Json

type Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """One map's stack, in its unit and with its beam."""

    name: str
    unit: str
    profiles: Array  # (objects, rings), each less its own background
    image: Array  # the objects' mean, less their backgrounds
    leakage: "Stack | None" = None  # the part that is the chosen foreground

    @property
    def profile(self) -> Array:
        return np.asarray(self.profiles.mean(axis=0))

    @property
    def covariance(self) -> Array:
        """Of the profile, from the scatter between the objects."""
        return np.asarray(np.cov(self.profiles, rowvar=False) / len(self.profiles))

    @property
    def error(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    def _columns(self) -> dict[str, Array]:
        columns = {"profile": self.profile, "error": self.error}
        if self.leakage:
            columns |= {"leakage": self.leakage.profile, "leakage_error": self.leakage.error}
        return columns


@dataclass(frozen=True, eq=False, repr=False)
class Stacks:
    """Stacks on the same objects. `stacks[0]` is that of the first map."""

    maps: list[Stack]
    edges_arcmin: Array  # of the rings; an image's pixels are as wide as a ring
    used: NDArray[np.bool_]  # for each row of the catalogue
    settings: Json
    _files: list[Path]

    def __getitem__(self, index: int) -> Stack:
        return self.maps[index]

    @property
    def radius_arcmin(self) -> Array:
        """The middle of each ring."""
        return np.asarray(self.edges_arcmin[1:] + self.edges_arcmin[:-1]) / 2

    def to_json(self) -> Json:
        """What `skysift stack --json` prints."""
        stacks = [
            {"name": one.name, "unit": one.unit, "covariance": one.covariance.tolist()}
            | {key: values.tolist() for key, values in one._columns().items()}
            for one in self.maps
        ]
        counts = {"objects": len(self.used), "used": int(self.used.sum())}
        rings = {"edges_arcmin": self.edges_arcmin.tolist()}
        return self.settings | counts | rings | {"stacks": stacks}

    def __str__(self) -> str:
        lines = [f"{self.used.sum()} of {len(self.used)} objects"]
        for one in self.maps:
            columns = one._columns()
            lines += ["", one.name, f"{'arcmin':>15}" + "".join(f"{key:>15}" for key in columns)]
            for j, (low, high) in enumerate(itertools.pairwise(self.edges_arcmin)):
                cells = "".join(f"{values[j]:>15.3e}" for values in columns.values())
                lines.append(f"{low:>7.4g}-{high:<7.4g}{cells}")
        return "\n".join(lines)

    def save(self, path: File) -> None:
        """Writes FITS, with a table and images for each map."""
        from astropy.io import fits
        from astropy.table import Table

        _core.check_outputs([path], self._files)
        hdus = [fits.PrimaryHDU()]
        for k, one in enumerate(self.maps):
            columns = {"radius_arcmin": self.radius_arcmin} | one._columns()
            table = Table(columns | {"covariance": one.covariance})
            hdus.append(fits.BinTableHDU(table, name=f"PROFILE{k}"))
            for name, part in (("IMAGE", one), ("LEAKAGE", one.leakage)):
                if part is not None:
                    header = fits.Header({"BUNIT": one.unit, "PIXSIZE": self.edges_arcmin[1]})
                    hdus.append(fits.ImageHDU(part.image, header, f"{name}{k}"))
        hdus.append(fits.BinTableHDU(Table({"used": self.used}), name="OBJECTS"))
        text = json.dumps(self.settings | {"maps": [one.name for one in self.maps]}).encode()
        hdus.append(fits.BinTableHDU(Table({"JSON": np.frombuffer(text, "u1")}), name="SKYSIFT"))
        content = io.BytesIO()
        fits.HDUList(hdus).writeto(content)
        _core.write_bytes(path, content.getvalue())
