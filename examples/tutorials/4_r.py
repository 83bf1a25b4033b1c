"""The tensor-to-scalar ratio r from a survey like the Simons Observatory's.

python 4_r.py FOLDER
The files and the figure go to FOLDER.
"""

import sys
from pathlib import Path

import healpy as hp
import matplotlib.pyplot as plt
import numpy as np

import skysift

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
NSIDE, TRUE_R = 128, 0.02

# The survey covers a cap around the south Galactic pole, which is a tenth of the sky.
latitude = hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)[1]
hp.write_map(folder / "hits.fits", latitude < -53, dtype=np.float32, overwrite=True)

(folder / "so.toml").write_text(f"""
    nside = {NSIDE}
    field = "B"
    instrument = "so_sat"
    hits = "hits.fits"
    splits = 2
    components = ["cmb", "dust", "synchrotron"]
    cmb.r = {TRUE_R}
    dust.power_ee = 50
    synchrotron.power_ee = 2
""")
skysift.files.simulate(folder / "so.toml", folder / "so")

sky = skysift.Sky.from_toml(folder / "so/sky.toml", field="B")
skysift.ilc(sky, field="B").save(folder / "b.fits")

spectra = skysift.spectra(folder / "b.fits", fit="r", lmin=30)
fit = spectra.fit
print(f"true r: {TRUE_R}")
print(f"fitted r: {fit['r']:.4f} +- {fit['sigma_r']:.4f}")
print(f"cautious r: {fit['cautious']['r']:.4f} +- {fit['cautious']['sigma_r']:.4f}")
print(f"lensing amplitude: {fit['a_lens']:.2f} +- {fit['sigma_a_lens']:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
ell = spectra.ell
to_d = ell * (ell + 1) / (2 * np.pi)
left.errorbar(
    ell, to_d * spectra.power["BB"], to_d * spectra.error["BB"], fmt="o", label="measured"
)
left.plot(ell, to_d * spectra.noise["BB"], ":", color="grey", label="noise, removed by the splits")
left.plot(ell, to_d * fit["residual"], "--", label="fitted foreground residual")
left.set(title="The spectrum of B", xlabel="ℓ", ylabel="$D_\\ell$, µK²")
left.legend()
right.plot(fit["likelihood"]["r"], np.exp(fit["likelihood"]["log"]))
right.axvline(TRUE_R, color="black", linestyle="--", label="the simulation's r")
right.set(title="The likelihood", xlabel="r", xlim=(0, 3 * TRUE_R), ylim=(0, 1.05))
right.legend()
figure.savefig(folder / "r.png", dpi=90)
