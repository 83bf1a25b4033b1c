"""Bandpowers, and the forms in which they are written."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skysift import _core
from skysift.geometry import File, Json
from skysift.power.pixels import Array


class Component(NamedTuple):
    """One scalar field: T, y, E or B of an output, its residual R, or a tracer X."""

    label: str
    tracer: str  # its map's name in SACC
    kind: str  # "0", "e" or "b", as SACC has it
    unit: str


@dataclass(frozen=True, eq=False, repr=False)
class Spectra:
    """C_ell in bins, by names such as "TT" or "BB", with the beam and pixel window divided out."""

    edges: NDArray[np.int64]  # a bin runs from one up to, but not including, the next
    power: dict[str, Array]
    covariance: Array  # of all of `power`, in its order
    windows: dict[str, Array]  # (bins, multipoles from 0)
    noise: dict[str, Array]  # what the splits took off
    null: dict[str, Array]  # a map times its splits' difference
    null_error: dict[str, Array]
    components: dict[str, tuple[Component, Component]]
    settings: Json
    fit: Json
    _files: list[File]

    @property
    def ell(self) -> Array:
        return np.asarray((self.edges[:-1] + self.edges[1:] - 1) / 2)

    @property
    def error(self) -> dict[str, Array]:
        errors = np.sqrt(np.diag(self.covariance)).reshape(len(self.power), -1)
        return dict(zip(self.power, errors, strict=True))

    def predict(self, name: str, cl: ArrayLike) -> Array:
        """The bandpowers that a theory's C_ell, from ell = 0, would give."""
        window, theory = self.windows[name], np.asarray(cl, float)
        size = min(window.shape[1], len(theory))
        return np.asarray(window[:, :size] @ theory[:size])

    def to_json(self) -> Json:
        """What `skysift spectra --json` prints."""
        parts = {"power": self.power, "error": self.error, "noise": self.noise}
        parts |= {"null": self.null, "null_error": self.null_error}
        spectra = {
            name: {key: part[name].tolist() for key, part in parts.items() if name in part}
            | {"units": [one.unit for one in self.components[name]]}
            for name in self.power
        }
        bins = {"ell": self.ell.tolist(), "edges": self.edges.tolist()}
        return self.fit | self.settings | bins | {"spectra": spectra}

    def __str__(self) -> str:
        titles = "".join(f" {name:>11} {'error':>9}" for name in self.power)
        lines, errors = [f"{'multipoles':>11}{titles}"], self.error
        for j, (low, high) in enumerate(zip(self.edges, self.edges[1:] - 1, strict=False)):
            cells = (f" {cl[j]:>11.4e} {errors[name][j]:>9.2e}" for name, cl in self.power.items())
            lines.append(f"{low:>5}-{high:<5}" + "".join(cells))
        if fit := self.fit:
            lines += [
                f"\nr      = {fit['r']:.5f} +- {fit['sigma_r']:.5f}; below {fit['r_95']:.5f} at 95%",
                f"a_lens = {fit['a_lens']:.3f} +- {fit['sigma_a_lens']:.3f}",
                f"chi2   = {fit['chi2']:.1f} for {fit['dof']} degrees of freedom",
            ]
        if fit := self.fit.get("cautious", {}):
            lines.append(
                f"r      = {fit['r']:.5f} +- {fit['sigma_r']:.5f} from a more cautious template "
                "alone"
            )
        return "\n".join(lines)

    def save(self, path: File) -> None:
        """Writes SACC, in its FITS form, with the windows and the covariance."""
        import sacc

        _core.check_outputs([path], self._files)
        data = sacc.Sacc()
        for name, (a, b) in self.components.items():
            for one in (a, b):
                if one.tracer not in data.tracers:
                    data.add_tracer("Misc", one.tracer, metadata={"unit": one.unit})
            if b.kind == "0" and a.kind != "0":  # SACC puts the scalar first
                a, b = b, a
            window = sacc.BandpowerWindow(
                np.arange(self.windows[name].shape[1]), self.windows[name].T
            )
            kind = f"cl_{a.kind}{b.kind}"
            data.add_ell_cl(kind, a.tracer, b.tracer, self.ell, self.power[name], window=window)
        data.add_covariance(self.covariance)
        with tempfile.TemporaryDirectory() as folder:
            data.save_fits(f"{folder}/bands.fits")
            _core.write_bytes(path, Path(folder, "bands.fits").read_bytes())
