"""Makes refsky's planck survey, and keeps what 353 GHz holds: its dust, and all its foregrounds.

python planck_truth.py REFSKY FOLDER NSIDE SEED
It also writes another CMB as each channel would see it, for BROOM's nuisance.
"""

import importlib
import sys
import tomllib
from pathlib import Path
from typing import Any

import healpy as hp
import numpy as np

CHANNEL = 6


def write(surveys: Any, folder: Path, nside: int, seed: int) -> None:
    kept = {}

    class Watched(surveys.Planck):  # type: ignore[misc]
        def galaxy(self, grid: Any, rng: Any) -> Any:
            kept["dust"], emission = super().galaxy(grid, rng)
            return kept["dust"], emission

        def gains(self, rng: Any, errors: Any) -> Any:
            return kept.setdefault("gains", super().gains(rng, errors))

        def ideals(self, grid: Any, ghz: Any, signals: Any, skies: Any, *more: Any) -> Any:
            gain, window = kept["gains"][CHANNEL], more[2]
            dust = gain * grid.to_modes(kept["dust"]) * surveys.uk_per_jy_sr(ghz[CHANNEL])
            parts = {"dust": dust, "foregrounds": skies[CHANNEL] - gain * signals["cmb"]}
            return {name: grid.to_map(modes * window) for name, modes in parts.items()}

    folder.mkdir(exist_ok=True)
    survey = Watched(nside=nside)
    truth, grid = survey.write(np.random.default_rng(seed), folder), survey.grid()
    other = grid.white(np.random.default_rng(seed + 1)) * np.sqrt(surveys.spectrum(grid, 1))
    other *= surveys.pixel_window(nside, grid.ell)
    for i, channel in enumerate(tomllib.loads((folder / "sky.toml").read_text())["channel"]):
        cmb = grid.to_map(other * surveys.beam(grid.ell, channel["beam_arcmin"]))
        hp.write_map(folder / f"other_cmb{i}.fits", cmb, dtype=np.float32, overwrite=True)
    np.savez(folder / "truth.npz", **truth)


if __name__ == "__main__":
    sys.path[0] = sys.argv[1]  # in place of this folder, which has a surveys.py of its own
    write(importlib.import_module("surveys"), Path(sys.argv[2]), *map(int, sys.argv[3:]))
