"""`clean` on whole noisy skies: the network that follows the ILC, and the fit of the spectra."""

import json

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage
from skies import Car, Flat, Healpix, dust, read, rms, synchrotron, tsz
from test_simulate import toml

GHZ = (40, 60, 90, 120, 150, 220, 280, 350)


def run(lab, command, sky, *options):
    lab.skysift(command, sky, "-o", lab.output, *options)
    return read(lab.output)


def training_skies(model):
    with h5py.File(model) as file:
        return json.loads(file["0"].attrs["header"])["training"]["simulation"]


class Sources:
    """A flat sky in which many radio sources lie just above the noise."""

    GHZ, FWHM, GRID = (90, 150, 220, 280), 4, Flat(384, arcmin=2)

    def __init__(self):
        rng, shape = np.random.default_rng(0), self.GRID.shape
        self.cmb = 50 * self.GRID.field(1, self.FWHM)
        self.sources = self.smooth((rng.random(shape) < 0.01) * rng.uniform(40, 160, shape))
        self.noise = 8 * rng.normal(size=(len(self.GHZ), *shape))

    def smooth(self, pixels):
        return ndimage.gaussian_filter(pixels, self.FWHM / 2.3548 / self.GRID.arcmin)

    def sky(self, lab, cmb=1, more=0, **keys):
        colours = synchrotron(self.GHZ, -2.6) / synchrotron(150, -2.6)
        maps = cmb * self.cmb + np.multiply.outer(colours, self.sources + more) + self.noise
        return lab.sky(self.GRID, maps, ghz=self.GHZ, fwhm=self.FWHM, gain_error=0.001, **keys)


def test_the_network_removes_sources_that_the_ilc_leaves_and_keeps_the_signal(lab):
    made, model = Sources(), lab.folder / "model.h5"
    sky = made.sky(lab)
    lab.skysift("train", sky, "-o", model, "--steps", 200)
    linear = np.std(run(lab, "ilc", sky) - made.cmb)
    found = run(lab, "clean", sky, "--model", model, "--save-weights", lab.weights)
    assert np.std(found - made.cmb) < 0.97 * linear
    with h5py.File(model) as file:
        assert file.attrs["format_version"] == 3

    twin = made.sky(lab, cmb=-1)
    frozen = run(lab, "clean", twin, "--model", model, "--weights", lab.weights)
    assert rms((found - frozen) / 2 - made.cmb) < 1e-3 * rms(made.cmb)
    kept = (found - run(lab, "clean", twin, "--model", model)) / 2
    assert np.polyfit(made.cmb.ravel(), kept.ravel(), 1)[0] == pytest.approx(1, abs=0.005)


def test_sources_under_the_holes_are_not_simulated(lab):
    made, model = Sources(), lab.folder / "model.h5"
    bright = np.random.default_rng(1).random(made.GRID.shape) < 1e-4
    made.GRID.write(lab.folder / "holes.fits", ~ndimage.binary_dilation(bright, iterations=5))

    def power(**keys):
        lab.skysift("train", made.sky(lab, **keys), "-o", model, "--steps", 0)
        return training_skies(model)["ranges"]["radio.power"][1]

    assert power(more=made.smooth(3e4 * bright), inpaint="holes.fits") < 2 * power()


@pytest.mark.parametrize(
    ("grid", "arcmin", "fwhm"),
    [
        (Car(0.25, 300, [[-18, 25], [18, -25]]), 15, 36),
        (Healpix(64), 55, 120),
        (Healpix(128), 27.5, 140),
        (Flat(128, arcmin=2), 2, 5),
    ],
    ids=["car", "healpix", "finer than the tiles", "flat"],
)
def test_the_splits_give_the_simulated_noise(lab, grid, arcmin, fwhm):
    """Without them, the noise of the lowest channel could as well be sources."""
    rng, ghz, levels = np.random.default_rng(0), (90, 150, 220), np.array([16.0, 10, 40])
    cmb = 50 * grid.field(1, fwhm)
    each = {i: {"splits": [f"split{i}_{k}.fits" for k in range(2)]} for i in range(3)}
    halves = np.array(
        [cmb + 2**0.5 * n / arcmin * rng.normal(size=(2, *cmb.shape)) for n in levels]
    )
    for i, k in np.ndindex(3, 2):
        grid.write(lab.folder / each[i]["splits"][k], halves[i, k])
    sky = lab.sky(grid, halves.mean(1), ghz=ghz, fwhm=fwhm, each=each)
    lab.skysift("train", sky, "-o", lab.folder / "model.h5", "--steps", 0)
    for noise, level in zip(training_skies(lab.folder / "model.h5")["noise"], levels, strict=True):
        ell, found = np.array(noise["ell"]), np.array(noise["uk_arcmin_at_ell"])
        resolved = (ell > 1000 / arcmin) & (ell < 2.5 * 8100 / fwhm)
        assert resolved.sum() > 3
        assert np.mean(found[resolved]) == pytest.approx(level, rel=0.1)


def test_a_simulated_survey_with_unequal_beams_is_like_its_training_set(lab):
    """Matching the widest beam to the output's amplifies its noise a hundredfold."""
    channels = zip(
        (40, 90, 150, 220, 350), (300, 200, 100, 80, 80), (150, 80, 30, 50, 150), strict=True
    )
    settings = {
        "nside": 64,
        "splits": 2,
        "channel": [
            {"freq_ghz": ghz, "beam_arcmin": fwhm, "noise_uk_arcmin": noise}
            for ghz, fwhm, noise in channels
        ],
    }
    (lab.folder / "sim.toml").write_text(toml(settings))
    lab.skysift("simulate", lab.folder / "sim.toml", "-o", lab.folder / "made")
    sky, model = lab.folder / "made" / "sky.toml", lab.folder / "model.h5"
    lab.skysift("train", sky, "-o", model, "--steps", 0)
    run(lab, "clean", sky, "--model", model)
    assert lab.info(lab.output)["settings"]["findings"]["distance_from_training"] < 1.5


def test_a_deprojection_holds_where_the_beams_differ(lab):
    """The widest channel is amplified tenfold, where a network would otherwise see it fade."""
    grid, ghz, widths = Flat(96, arcmin=2), (90, 150, 220, 280), (5.2, 4, 4, 4)
    rng, model = np.random.default_rng(0), lab.folder / "model.h5"
    maps = np.array([50 * grid.field(1, width) for width in widths])
    maps += rng.normal(size=maps.shape)
    clusters = np.array(
        [1e-5 * tsz(nu) * grid.field(2, w) for nu, w in zip(ghz, widths, strict=True)]
    )
    keys = {"ghz": ghz, "fwhm": widths, "beam_arcmin": 4, "lmax": 5000}
    sky = lab.sky(grid, maps, **keys)
    lab.skysift("train", sky, "-o", model, "--deproject", "y", "--steps", 0)

    def correction(maps, *options):
        run(lab, "clean", lab.sky(grid, maps, **keys), "--model", model, *options)
        return fits.getdata(lab.output, "CORRECTION")[24:-24, 24:-24]

    with h5py.File(model) as file:
        header = json.loads(file["0"].attrs["header"])
    assert min(header["reach"]) < 5000
    assert not header["faded"]
    plain = correction(maps, "--save-weights", lab.weights)
    brighter = correction(maps + clusters, "--weights", lab.weights)
    assert rms(brighter - plain) < 1e-3 * rms(clusters)


class VaryingDust:
    """Polarized dust whose index varies by `scatter`, behind a CMB that holds only B."""

    def __init__(self, grid, scatter):
        self.grid, rng = grid, np.random.default_rng(2)
        if isinstance(grid, Healpix):
            self.fwhm, smooth, level = 120, 1500, 300
            alm = hp.almxfl(hp.map2alm(grid.field(3, self.fwhm), grid.lmax), np.arange(99) > 1)
            self.cmb = hp.alm2map([0 * alm, 0 * alm, alm], grid.nside)
        else:
            self.fwhm, smooth, level = 30, 400, 40
            self.cmb = 0
        stokes = level * np.array([grid.field(seed, self.fwhm) for seed in (4, 5, 6)])
        index = grid.field(7, smooth)
        index = 1.55 + scatter * (index - index.mean()) / index.std()
        self.rest = np.array([stokes * dust(nu, index) for nu in GHZ])
        self.noise = rng.normal(size=(2, *self.rest.shape))

    def sky(self, lab, cmb=1, splits=False):
        each = {i: {"flat_pol": isinstance(self.grid, Flat) or None} for i in range(len(GHZ))}
        for i in range(len(GHZ) if splits else 0):
            each[i]["splits"] = [f"split{i}_{k}.fits" for k in range(2)]
            for name, noise in zip(each[i]["splits"], self.noise[:, i], strict=True):
                self.grid.write(lab.folder / name, cmb * self.cmb + self.rest[i] + noise)
        maps = cmb * self.cmb + self.rest + self.noise.mean(0)
        return lab.sky(self.grid, maps, ghz=GHZ, fwhm=self.fwhm, each=each, gain_error=0.001)

    def large_scales(self, sky):
        """The fit ends at ell = 256, which the small sphere's pixels do not reach."""
        return sky if isinstance(self.grid, Healpix) else ndimage.gaussian_filter(sky, 2)

    def errors(self, lab, **keys):
        """Of `ilc` and of `clean`, with a network that has learnt nothing."""
        model = lab.folder / "model.h5"
        lab.skysift("train", self.sky(lab, **keys), "-o", model, "--field", "B", "--steps", 0)
        sky = self.sky(lab, cmb=0, **keys)
        return [
            rms(self.large_scales(run(lab, *command)))
            for command in (("ilc", sky, "--field", "B"), ("clean", sky, "--model", model))
        ]


@pytest.mark.parametrize("grid", [Healpix(32), Flat(112, arcmin=12)], ids=["healpix", "flat"])
def test_a_varying_index_is_measured_and_removed(lab, grid):
    linear, cleaned = VaryingDust(grid, 0.08).errors(lab, splits=True)
    scatter = lab.info(lab.output)["settings"]["findings"]["spectral_scatter"]
    assert 0.5 < scatter["dust"] < 4
    assert cleaned < 0.95 * linear


def test_the_fit_of_the_spectra_does_no_harm_where_they_are_constant(lab):
    linear, cleaned = VaryingDust(Healpix(32), 0).errors(lab, splits=True)
    assert cleaned < 1.03 * linear


def test_the_fit_of_the_spectra_keeps_the_signal_and_each_splits_own_noise(lab):
    made, model = VaryingDust(Healpix(32), 0.08), lab.folder / "model.h5"
    sky = made.sky(lab, splits=True)
    lab.skysift("train", sky, "-o", model, "--field", "B", "--steps", 0)
    found = run(lab, "clean", sky, "--model", model, "--save-weights", lab.weights)
    with fits.open(lab.output) as file:
        halves = [file[f"SPLIT{k}"].data.field(0).ravel() for k in range(2)]
    assert rms(np.mean(halves, axis=0) - found) < 0.05 * rms(halves[0] - halves[1])

    truth = hp.alm2map(hp.map2alm(made.cmb, made.grid.lmax)[2], made.grid.nside)
    without = run(lab, "clean", made.sky(lab, cmb=0), "--model", model, "--weights", lab.weights)
    assert rms(found - without - truth) < 0.02 * rms(truth)


def test_the_error_budget_adds_up_to_the_splits_cross_spectrum(lab):
    """The splits share no error but the foregrounds', although the fit saw both of their noises."""
    made, model = VaryingDust(Healpix(32), 0.08), lab.folder / "model.h5"
    data = made.sky(lab, cmb=0, splits=True)
    lab.skysift("train", data, "-o", model, "--field", "B", "--steps", 30)
    run(lab, "clean", data, "--model", model, "--save-weights", lab.weights)
    with fits.open(lab.output) as file:
        a, b = (file[f"SPLIT{k}"].data.field(0).ravel().astype(float) for k in range(2))
    galaxy = lab.sky(made.grid, made.rest, "galaxy", ghz=GHZ, fwhm=made.fwhm, gain_error=0.001)
    frozen = ("--model", model, "--weights", lab.weights, "--linearize-at", data)
    left = run(lab, "clean", galaxy, *frozen).astype(float)

    def power(x, y):
        return hp.anafast(x, y, lmax=made.grid.lmax)[2:62].reshape(3, 20).mean(1)

    modes = (2 * np.arange(2, 62) + 1).reshape(3, 20).sum(1)
    noise, residual = power(a - b, a - b) / 2, power(left, left)
    error = np.sqrt((noise**2 + 2 * noise * residual) / modes)
    assert np.all(np.abs(power(a, b) - residual) < 4 * error)
