"""Foreground maps, on skies whose components are known."""

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from skies import (
    ARCMIN,
    GHZ,
    Car,
    Flat,
    Healpix,
    dust,
    foregrounds,
    read,
    red_alm,
    rms,
    synchrotron,
)

import skysift as ss

NOISE = 2.0
GRIDS = {"healpix": Healpix(32, 95), "car": Car(2, 80), "flat": Flat()}


def observed(lab, grid, clean, name="sky", cmb=70, **keys):
    """A sky of these foregrounds, with a CMB and two splits."""
    halves = NOISE * np.sqrt(2) * np.random.default_rng(5).normal(size=(2, *clean.shape))
    signal = clean + cmb * grid.field(0)
    each = {i: {"splits": [f"{name}{i}_{k}.fits" for k in (0, 1)]} for i in range(len(GHZ))}
    for i, k in np.ndindex(len(GHZ), 2):
        grid.write(lab.folder / each[i]["splits"][k], signal[i] + halves[k, i])
    maps = signal + halves.mean(axis=0)
    return lab.sky(grid, maps, name, each=each, gain_error=0, **keys)


def least_error(spectra):
    """Each channel's rms error, were the foregrounds' spectra known and their maps fitted."""
    mixing = np.column_stack([np.ones(len(GHZ)), *spectra])
    return NOISE * np.linalg.norm(mixing[:, 1:] @ np.linalg.pinv(mixing)[1:], axis=1)


@pytest.mark.parametrize("kind", GRIDS)
def test_maps_come_near_a_fit_of_the_true_spectra(lab, kind):
    grid = GRIDS[kind]
    clean = foregrounds(grid, noise=0) + 500 * dust(GHZ)[(...,) + (None,) * grid.latitude.ndim]
    lab.skysift("gnilc", observed(lab, grid, clean), "-o", lab.folder / "out", "--threads", 1)
    errors = [np.std(read(lab.folder / f"out/foreground{i + 1}.fits") - clean[i]) for i in range(6)]
    # The foregrounds that the CMB's estimate keeps add alike to every channel's error.
    assert np.all(errors < np.hypot(1.1 * least_error([dust(GHZ), synchrotron(GHZ)]), NOISE / 3))
    bands = lab.info(lab.folder / "out/components.fits")["settings"]["findings"]["bands"]
    assert bands[-2]["components"] == pytest.approx(2, abs=0.3)
    found = read(lab.folder / "out/foreground6.fits")
    assert np.mean(found) == pytest.approx(np.mean(clean[5]), rel=0.05)


def test_components_follow_the_sky_and_python_agrees(lab):
    grid = GRIDS["healpix"]
    north = np.clip(grid.latitude / 30, 0, 1) ** 2
    clean = 1000 * np.outer(dust(GHZ), grid.field(1))
    clean += 20 * np.outer(synchrotron(GHZ), grid.field(2) * north)
    path = observed(lab, grid, clean)
    found = ss.gnilc(ss.Sky.from_toml(path), channels=[353, 30])
    assert list(found.channels) == [0, 5]
    number = found.components[found.bands[-1]["name"]]
    assert np.median(number[grid.latitude > 40]) == 2
    assert np.median(number[grid.latitude < -40]) == 1

    found.save(lab.folder / "python")
    ss.files.gnilc(path, lab.folder / "files", channels=[353, 30])
    for folder in ("python", "files"):
        names = sorted(one.name for one in (lab.folder / folder).iterdir())
        assert names == ["components.fits", "foreground1.fits", "foreground6.fits"]
        assert np.array_equal(read(lab.folder / folder / names[2]), found.channels[5].map)
        saved = fits.getdata(lab.folder / folder / names[0], found.bands[-1]["name"].upper())
        assert np.array_equal(saved.field(0).ravel(), number)


def test_a_stated_depth_and_a_nuisance(lab):
    """A third component stays in the maps, unless a simulation of it is given."""
    grid = GRIDS["healpix"]
    clean, lines = foregrounds(grid, noise=0), np.array([0, 0, 10, 0, 20, 30])
    noise = NOISE * np.random.default_rng(1).normal(size=clean.shape)
    white = np.random.default_rng(2).normal(size=(2, clean.shape[1]))
    maps = clean + 70 * grid.field(0) + noise + np.outer(lines, white[0])
    sky = ss.Sky.from_toml(lab.sky(grid, maps, gain_error=0))
    simulated = ss.Sky.from_toml(lab.sky(grid, np.outer(lines, white[1]), "other"))
    depth = [NOISE * np.sqrt(4 * np.pi / clean.shape[1]) / ARCMIN] * len(GHZ)
    counts = [
        ss.gnilc(sky, depth=depth, nuisance=nuisance, channels=217).bands[-1]["components"]
        for nuisance in (None, simulated)
    ]
    assert counts == pytest.approx([3, 2], abs=0.3)


def test_q_and_u():
    def stokes(seed):
        return np.array(hp.alm2map_spin([red_alm(64, seed), red_alm(64, seed + 1)], 32, 2, 64))

    clean = np.multiply.outer(300 * dust(GHZ), stokes(1))
    maps = clean + 20 * stokes(3) + NOISE * np.random.default_rng(0).normal(size=clean.shape)
    channels = [
        ss.Channel(one, freq_ghz=ghz, beam_arcmin=0, unit="uK_CMB")
        for one, ghz in zip(maps, GHZ, strict=True)
    ]
    found = ss.gnilc(ss.Sky(channels, gain_error=0), field="QU", depth=[220] * 6, channels=143)
    assert rms(found.channels[3].map - clean[3]) < 0.2 * NOISE
    assert {band["name"][-2:] for band in found.bands} == {"_e", "_b"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "(sky0.fits): its noise is not known"),
        (("--depth", 1, 2), "one for each of the 6 channels, not 2"),
        (("--depth", *[0] * 6), "a positive noise"),
        (("--channels", 545), "'545' is no channel's name, nor one of 30, 70"),
    ],
)
def test_refusals(lab, options, message):
    sky = lab.sky(Healpix(8), foregrounds(Healpix(8)))
    done = lab.skysift("gnilc", sky, "-o", lab.folder / "out", *options, status=2)
    assert message in done.stderr and not (lab.folder / "out").exists()
