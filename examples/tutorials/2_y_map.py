"""Compton y maps from an ACT-like survey, and stacks on its clusters.

python 2_y_map.py [FOLDER]
The files and the figure go to FOLDER. Without one, only the numbers are printed.
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy.ndimage import maximum_filter

import skysift

scratch = tempfile.TemporaryDirectory()
folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch.name)
folder.mkdir(exist_ok=True)

# The CIB traces the haloes that make y, so whatever is left of it biases a y map.
(folder / "act.toml").write_text("""
    size = 512
    pixel_arcmin = 1
    instrument = "act"
    components = ["cmb", "ksz", "tsz", "cib"]
    correlated = true
    cib = { beta = 1.6, temperature = 12, channel_scatter = 0 }
""")
skysift.files.simulate(folder / "act.toml", folder / "act.h5")
patch = skysift.PatchSet(folder / "act.h5")[0]
truth = patch.truth["y"]

plain = skysift.ilc(patch.sky, target="y")
betas = [1.0, 1.3, 1.6, 1.9, 2.2]
steps = skysift.scan(patch.sky, {"beta": betas, "T": [12]})
files = [folder / f"y_{name}.fits" for name in ("plain", *betas)]
for estimate, file in zip([plain, *steps], files, strict=True):
    estimate.save(file)
header = fits.getheader(files[0])
fits.writeto(folder / "true_y.fits", truth, header, overwrite=True)

# The catalogue is the 100 highest peaks of the true y. Peaks of our own map would select its noise.
REACH = 12  # pixels, which are arcminutes here
inner = np.s_[REACH:-REACH, REACH:-REACH]
peaks = np.argwhere((truth == maximum_filter(truth, REACH))[inner]) + REACH
rows, columns = peaks[np.argsort(truth[*peaks.T])[-100:]].T
ra, dec = WCS(header).pixel_to_world_values(columns, rows)
catalogue = folder / "clusters.csv"
Table({"RA": ra, "Dec": dec}).write(catalogue, overwrite=True)

CIB = "cib:beta=1.6,T=12"
stacks = skysift.stack(files, catalogue, radius_arcmin=8, leakage=CIB, sky=patch.sky)
stacks.save(folder / "stacks.fits")
expected = skysift.stack(folder / "true_y.fits", catalogue, radius_arcmin=8)[0]

# The clusters differ among themselves. Without that, what is left of the scatter is the maps' error.
centres = np.array([one.profile[0] for one in stacks.maps]) / expected.profile[0]
errors = [np.std(one.profiles[:, 0] - expected.profiles[:, 0]) for one in stacks.maps]
errors /= expected.profile[0] * np.sqrt(stacks.used.sum())
leaks = np.array([one.leakage.profile[0] for one in stacks.maps if one.leakage])
leaks /= expected.profile[0]
for k, name in enumerate(["plain", *(f"beta={beta}" for beta in betas)]):
    print(f"{name} centre of the stack over the truth: {centres[k]:.3f} +- {errors[k]:.3f}")
    print(f"{name} share of the CIB in it: {leaks[k]:.3f}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
side = len(stacks[0].image) * stacks.edges_arcmin[1] / 2
shown = left.imshow(1e6 * stacks[0].image, extent=(-side, side, -side, side), origin="lower")
left.set(title=f"The mean of {stacks.used.sum()} clusters", xlabel="arcmin")
figure.colorbar(shown, label="y × 10⁶")

radius = stacks.radius_arcmin
middle.plot(radius, 1e6 * expected.profile, color="black", label="truth")
for shift, name, one in ((-0.08, "plain", stacks[0]), (0.08, "β = 1.6 nulled", stacks[3])):
    middle.errorbar(radius + shift, 1e6 * one.profile, 1e6 * one.error, fmt=".", label=name)
middle.set(title="Its profile", xlabel="radius, arcmin", ylabel="y × 10⁶")
middle.legend()

right.axhline(0, color="black")
right.errorbar(betas, centres[1:] - 1, errors[1:], fmt="o", label="the stack's error")
right.plot(betas, leaks[1:], label="the CIB's leakage")
right.set(title="Its centre, over the truth", xlabel="β that is nulled")
right.legend()
figure.savefig(folder / "stack.png", dpi=80)
scratch.cleanup()
