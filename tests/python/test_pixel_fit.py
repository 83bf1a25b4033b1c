"""`clean` on noiseless Q and U, where each pixel measures the spectra of its own foregrounds."""

import healpy as hp
import numpy as np
import pytest
from skies import Flat, Healpix, dust, rms, synchrotron
from test_polarization import BModes
from test_survey_networks import run

GHZ = BModes.GHZ


class Galaxy:
    """Bright dust and synchrotron whose three parameters vary, behind a faint CMB."""

    def __init__(self, grid, clouds=1):
        self.grid = grid
        self.fwhm, smooth = (240, 900) if isinstance(grid, Healpix) else (90, 400)

        def stokes(seed):
            return np.array([grid.field(seed + k, self.fwhm) for k in range(3)])

        def parameter(seed):
            field = grid.field(seed, smooth)
            return field / field.std()

        self.maps = np.array(
            [300 * stokes(1) * synchrotron(nu, -3 + 0.1 * parameter(4)) for nu in GHZ]
        )
        for seed in range(10, 10 + 10 * clouds, 10):
            beta, kelvin = 1.55 + 0.08 * parameter(seed), 20 + 2 * parameter(seed + 1)
            self.maps += [3e4 * stokes(seed + 2) * dust(nu, beta, kelvin) for nu in GHZ]
        self.cmb = 0.1 * stokes(5)
        if isinstance(grid, Healpix):
            alm = hp.map2alm(self.cmb[0], grid.lmax)
            self.cmb = hp.alm2map([0 * alm, 0 * alm, alm], grid.nside)

    def sky(self, lab, name="sky", galaxy=1, cmb=1):
        each = {i: {"flat_pol": isinstance(self.grid, Flat) or None} for i in range(len(GHZ))}
        maps = galaxy * self.maps + cmb * self.cmb
        return lab.sky(self.grid, maps, name, ghz=GHZ, fwhm=self.fwhm, each=each, gain_error=0)


def untrained(lab, sky):
    model = lab.folder / "model.h5"
    lab.skysift("train", sky, "-o", model, "--field", "B", "--steps", 0)
    return model


def errors(lab, made):
    """Of `ilc` and of `clean`."""
    sky = made.sky(lab)
    linear = run(lab, "ilc", sky, "--field", "B", "--save-weights", lab.weights)
    truth = run(lab, "ilc", made.sky(lab, "cmb", galaxy=0), "--weights", lab.weights)
    cleaned = run(lab, "clean", sky, "--model", untrained(lab, sky))
    return np.std(linear - truth), np.std(cleaned - truth)


@pytest.mark.parametrize("grid", [Healpix(32), Flat(64, arcmin=25)], ids=["healpix", "flat"])
def test_what_the_weights_leave_is_predicted(lab, grid):
    linear, cleaned = errors(lab, Galaxy(grid))
    assert cleaned < 0.7 * linear


def test_dust_that_the_fit_cannot_describe_comes_to_no_harm(lab):
    linear, cleaned = errors(lab, Galaxy(Healpix(32), clouds=3))
    assert cleaned < 1.05 * linear


def test_the_signal_is_kept_and_the_parts_add_up(lab):
    made = Galaxy(Healpix(32))
    data = made.sky(lab)
    model = untrained(lab, data)
    found = run(lab, "clean", data, "--model", model, "--save-weights", lab.weights)
    assert lab.info(lab.output)["settings"]["findings"]["spectral_misfit"] < 1e-4
    truth = hp.alm2map(hp.map2alm(made.cmb, made.grid.lmax)[2], made.grid.nside)
    parts = [made.sky(lab, "cmb", galaxy=0), made.sky(lab, "galaxy", cmb=0)]
    frozen = ("--model", model, "--weights", lab.weights)
    cmb, galaxy = (run(lab, "clean", part, *frozen, "--linearize-at", data) for part in parts)
    assert rms(cmb - truth) < 0.02 * rms(truth)
    assert rms(cmb + galaxy - found) < 0.2 * rms(galaxy)
    assert rms(found - run(lab, "clean", parts[1], *frozen) - truth) < 0.1 * rms(truth)


def test_pysms_whole_sky_is_cleaned_to_half_a_percent_of_lensing(lab, data, refsky):
    made = BModes(data, refsky)
    sky = made.sky(lab.folder / "sky.toml")
    found = hp.map2alm(run(lab, "clean", sky, "--model", untrained(lab, sky)), made.LMAX, iter=1)
    transfer = np.mean(hp.alm2cl(found, made.b)[30:201] / hp.alm2cl(made.b)[30:201])
    assert transfer == pytest.approx(1, abs=0.005)
    assert np.mean(hp.alm2cl(found - made.b)[30:201] / made.lensing[30:201]) < 0.005
