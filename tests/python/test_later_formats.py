"""Weights and models of format versions 2 and 3 keep giving their maps.

The files in format2/ and format3/ are what `store` wrote with the release that brought in each
version. They are never written again.
"""

import json
from pathlib import Path

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from skies import Flat, Healpix, dust, foregrounds, read, rms, synchrotron
from test_pixel_fit import Galaxy

STORED = Path(__file__).parent
GHZ = (40, 90, 150, 220, 280, 350)


def with_splits(lab, grid, maps, noise, **keys):
    halves = maps + noise * np.random.default_rng(0).normal(size=(2, *maps.shape))
    each = {i: {"splits": [f"split{i}_{k}.fits" for k in range(2)]} for i in range(len(maps))}
    for k, i in np.ndindex(halves.shape[:2]):
        grid.write(lab.folder / each[i]["splits"][k], halves[k, i])
    return lab.sky(grid, halves.mean(0), ghz=GHZ, each=each, gain_error=0.001, **keys)


def cut_sphere(lab):
    """T with unequal beams, offsets, an edge and painted holes."""
    grid, widths = Healpix(16), (660, 560, 480, 400, 400, 400)
    maps = np.array([70 * grid.field(0, width) for width in widths])
    maps += foregrounds(grid, GHZ, widths, noise=0) + 100 * np.arange(6)[:, None]
    grid.write(lab.folder / "holes.fits", np.arange(maps.shape[1]) % 197 > 0)
    maps = np.where(grid.latitude > -40, maps, np.nan)
    return with_splits(lab, grid, maps, 1, fwhm=widths, beam_arcmin=480, inpaint="holes.fits")


def radio_sources(lab):
    """A noisy flat sky."""
    grid, rng = Flat(64, arcmin=2), np.random.default_rng(1)
    sources = (rng.random(grid.shape) < 0.01) * rng.lognormal(4, 1.5, grid.shape)
    colours = synchrotron(GHZ, -2.6) / synchrotron(150, -2.6)
    maps = 50 * grid.field(1, 4) + np.multiply.outer(colours, sources)
    maps += 8 * rng.normal(size=maps.shape)
    return lab.sky(grid, maps, ghz=GHZ, fwhm=4, gain_error=0.001)


def varying_dust(lab):
    """Noisy Q and U on a cut sphere, with an index for the spectral fit to find."""
    grid = Healpix(16)
    alm = hp.almxfl(hp.map2alm(grid.field(3, 240), grid.lmax), np.arange(grid.lmax + 1) > 1)
    cmb = hp.alm2map([0 * alm, 3 * alm, alm], grid.nside)
    stokes = 300 * np.array([grid.field(seed, 240) for seed in (4, 5, 6)])
    index = 1.55 + 0.3 * grid.field(7, 1500)
    maps = np.array([cmb + stokes * dust(ghz, index) for ghz in GHZ])
    return with_splits(lab, grid, np.where(grid.latitude > -60, maps, np.nan), 1, fwhm=240)


def noiseless_galaxy(lab):
    return Galaxy(Healpix(16)).sky(lab, cmb=30)


def unequal_beams(lab):
    """The widest channel fades out before the network sees it."""
    grid, widths = Flat(64, arcmin=2), (12, 8, 4, 4, 4, 4)
    maps = np.array([50 * grid.field(1, width) for width in widths])
    maps += foregrounds(grid, GHZ, widths, noise=0)
    return with_splits(lab, grid, maps, 5, fwhm=widths, beam_arcmin=4)


# Each case's command, sky and field.
CASES = {
    "format2/ilc_t": ("ilc", cut_sphere, "T"),
    "format2/ilc_b": ("ilc", varying_dust, "B"),
    "format2/survey_t": ("clean", radio_sources, "T"),
    "format2/survey_b": ("clean", varying_dust, "B"),
    "format3/survey_b": ("clean", varying_dust, "B"),
    "format3/pixel_fit": ("clean", noiseless_galaxy, "B"),
    "format3/faded": ("clean", unequal_beams, "T"),
}


def maps_of(lab, case, sky, *options):
    """The estimate; after a network, its correction too, whatever weight the guard gave that."""
    command, _, field = CASES[case]
    given = ("--field", field) if command == "ilc" else ("--model", STORED / case / "model.h5")
    lab.skysift(command, sky, "-o", lab.output, *given, *options)
    maps = [read(lab.output)]
    if command == "clean":
        values = fits.getdata(lab.output, "CORRECTION")
        maps.append(values.field(0).ravel() if values.dtype.names else values)
    return np.where(hp.mask_bad(np.array(maps)), np.nan, maps)


def forget_paths(path):
    """Rewrites a file without the names of its inputs."""
    with h5py.File(path) as old, h5py.File(path.with_suffix(".new"), "w") as new:
        for name in old:
            old.copy(name, new)
        new.attrs.update({key: old.attrs[key] for key in old.attrs if key != "settings"})
        settings = json.loads(old.attrs["settings"])
        kept = {key: settings[key] for key in settings if key not in ("input", "files", "model")}
        new.attrs["settings"] = json.dumps(kept)
    path.with_suffix(".new").replace(path)


def store(lab, case):
    (command, make_sky, field), folder = CASES[case], STORED / case
    folder.mkdir(parents=True)
    sky = make_sky(lab)
    if command == "clean":
        small = ("--width", 4, "--depth", 2, "--steps", 40)
        lab.skysift("train", sky, "-o", folder / "model.h5", "--field", field, *small)
    maps = maps_of(lab, case, sky, "--save-weights", folder / "weights.h5")
    np.save(folder / "maps.npy", maps.astype(np.float32))
    for path in folder.glob("*.h5"):
        forget_paths(path)


@pytest.mark.parametrize("case", CASES)
def test_stored_weights_and_models_still_give_their_maps(lab, case):
    found = maps_of(lab, case, CASES[case][1](lab), "--weights", STORED / case / "weights.h5")
    for one, expected in zip(found, np.load(STORED / case / "maps.npy"), strict=True):
        size = rms(expected[np.isfinite(expected)])
        assert size > 0
        np.testing.assert_allclose(one, expected, atol=2e-3 * size)


@pytest.mark.parametrize("case", ["format2/survey_t", "format2/survey_b"])
def test_a_stored_model_still_cleans_with_fresh_weights(lab, case):
    """The fit may improve, so its map need only stay close."""
    found = maps_of(lab, case, CASES[case][1](lab))[0]
    expected = np.load(STORED / case / "maps.npy")[0]
    assert np.nanstd(found - expected) < 0.5 * np.nanstd(expected)
