"""Deprojections whose strength the data choose."""

import numpy as np
import pytest
from skies import GHZ, Flat, Healpix, dust, foregrounds, rms

import skysift as ss

MOMENTS = [f"{name}:strength=auto" for name in ("dust", "dust_dbeta", "sync")]


def observe(clean, cmb, noise=3):
    halves = clean + cmb + noise * np.random.default_rng(0).normal(size=(2, *clean.shape))
    flat = {"pixel_arcmin": 4} if cmb.ndim == 2 else {}
    channels = [
        ss.Channel(two.mean(axis=0), splits=two, freq_ghz=ghz, beam_arcmin=0, unit="uK_CMB", **flat)
        for two, ghz in zip(halves.swapaxes(0, 1), GHZ, strict=True)
    ]
    return ss.Sky(channels, gain_error=0)


def varying_dust(grid, where=1):
    index = 1.54 + 0.1 * where * grid.field(3)
    return np.array([300 * grid.field(1) * dust(ghz, index) for ghz in GHZ])


@pytest.mark.parametrize(
    ("grid", "domain"), [(Healpix(32), "needlet"), (Healpix(32), "global"), (Flat(), "harmonic")]
)
def test_power_is_nearer_the_truth_than_with_none_or_all_nulled(grid, domain):
    clean, cmb = varying_dust(grid), 0.3 * grid.field(0)
    sky = observe(clean, cmb)
    lists = [[], MOMENTS, [name.split(":")[0] for name in MOMENTS]]
    plain, chosen, nulled = (ss.ilc(sky, domain=domain, deproject=one) for one in lists)

    def error_of_power(estimate):
        bias, variance = np.var(estimate.weights.apply(clean).map), np.var(estimate.map)
        modes = cmb.size / len(plain.findings["bands"])  # each band is judged by itself
        return np.hypot(bias, variance * np.sqrt(2 / modes))

    assert error_of_power(chosen) < min(error_of_power(plain), error_of_power(nulled))
    assert rms(plain.noise) < rms(chosen.noise) < rms(nulled.noise)
    kept = chosen.weights.apply([cmb] * len(GHZ)).map
    np.testing.assert_allclose(kept, plain.weights.apply([cmb] * len(GHZ)).map, atol=1e-3)
    assert all(0 <= band["strength"] <= 1 for band in chosen.findings["bands"])


def test_noise_is_paid_mostly_where_the_index_varies():
    grid = Healpix(32)
    north, south = grid.latitude > 40, grid.latitude < -40
    sky = observe(varying_dust(grid, grid.latitude > 0), 0.3 * grid.field(0))
    plain, chosen = (ss.ilc(sky, deproject=one).noise for one in ([], MOMENTS))
    added = [np.var(chosen[half]) / np.var(plain[half]) - 1 for half in (south, north)]
    assert added[1] > max(0.2, 2 * added[0])


def test_more_spectra_than_channels_and_saved_weights(lab):
    grid = Healpix(16)
    sky = observe(varying_dust(grid), grid.field(0))
    more = [f"{name}:strength=auto" for name in ("dust_dT", "sync_dbeta", "y")]
    estimate = ss.ilc(sky, deproject=MOMENTS + more)
    estimate.weights.save(lab.weights)
    again = ss.ilc(sky, weights=ss.Weights.load(lab.weights))
    np.testing.assert_allclose(again.map, estimate.map, atol=1e-3)
    assert rms(estimate.map - grid.field(0)) < 2 * rms(estimate.noise)


def test_it_needs_splits(lab):
    sky = lab.sky(Healpix(8), foregrounds(Healpix(8)))
    assert "give it two `splits`" in lab.refusal(sky, "--deproject", *MOMENTS)
    assert "needs the default fit" in lab.refusal(sky, "--textbook", "--deproject", *MOMENTS)
    assert "or auto" in lab.refusal(sky, "--deproject", "dust:strength=0")
