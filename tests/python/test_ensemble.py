"""Simulations through saved weights, against closed forms and against simulations made here."""

import json
import pickle

import healpy as hp
import numpy as np
import pytest
from skies import ARCMIN, GHZ, Car, Flat, Healpix, dust, foregrounds, random_alm
from test_batches import mpirun

import skysift as ss


def with_splits(lab, grid, signal, noise):
    """`noise` makes a draw for each channel from a seed."""
    halves = signal + np.sqrt(2) * np.array([noise(0), noise(1)])
    each = {i: {"splits": [f"half{i}_{k}.fits" for k in (0, 1)]} for i in range(len(GHZ))}
    for i, k in np.ndindex(len(GHZ), 2):
        grid.write(lab.folder / each[i]["splits"][k], halves[k, i])
    return lab.sky(grid, halves.mean(axis=0), each=each, gain_error=0)


def white(grid, rms=1):
    shape = (len(GHZ), *grid.latitude.shape)
    return lambda seed: rms * np.random.default_rng(seed).normal(size=shape)


def small_sky(lab):
    grid = Healpix(16)
    sky = with_splits(lab, grid, 70 * grid.field(0) + foregrounds(grid, noise=0), white(grid))
    lab.fit(sky)
    return sky


def test_weights_apply_to_arrays(lab):
    grid = Healpix(16)
    cmb, others = 70 * grid.field(0), foregrounds(grid)
    channels = [
        ss.Channel(
            hp.reorder(cmb + one, r2n=True) / 1e3,
            nest=True,
            freq_ghz=ghz,
            beam_arcmin=0,
            unit="mK_CMB",
        )
        for one, ghz in zip(others, GHZ, strict=True)
    ]
    sky = ss.Sky(channels)
    estimate = ss.ilc(sky)
    estimate.weights.save(lab.weights)
    loaded = ss.Weights.load(lab.weights, sky=sky)
    for weights in (estimate.weights, loaded, pickle.loads(pickle.dumps(loaded))):
        left = weights.apply(hp.reorder(others, r2n=True) / 1e3).map
        np.testing.assert_allclose(estimate.map - left, hp.reorder(cmb, r2n=True), atol=0.5)
    with pytest.raises(ss.InputError, match="one for each of the 6 channels"):
        loaded.apply(others[:2])
    with pytest.raises(ss.InputError, match="channel"):
        loaded.apply(others[:, :768])
    with pytest.raises(ss.InputError, match="sky=sky"):
        ss.Weights.load(lab.weights).apply(others)


def test_coloured_and_correlated_noise_and_cosmic_variance(lab):
    grid = Healpix(32)
    power = 1e-3 * (1 + (20 / (np.arange(96) + 2)) ** 2)

    def noise(seed):
        own = [hp.alm2map(random_alm(power, 10 * seed + k), 32) for k in range(7)]
        return np.array(own[1:]) + own[0]

    signal = 70 * grid.field(0) + foregrounds(grid, noise=0)
    sky = ss.Sky.from_toml(with_splits(lab, grid, signal, noise))
    estimate = ss.ilc(sky, domain="global", textbook=True)
    bins = {"lmin": 12, "lmax": 59, "bin_width": 12}
    found = ss.ensemble(sky, estimate.weights, 60, foregrounds="none", **bins)

    def binned(values):
        return values[12:60].reshape(4, 12).mean(axis=1)

    # The common part of the noise passes as the CMB does.
    gain = 1 + np.sum(np.square(estimate.findings["bands"][0]["weights"]))
    window = np.array(sky._geometry.grid.pixel_window(95)) ** 2
    expected = gain * binned(power) / binned(window)
    np.testing.assert_allclose(found.budget["TT"]["noise"], expected, rtol=0.2)
    np.testing.assert_allclose(found.transfer["TT"], 1, atol=2e-3)
    modes = 12 * (2 * found.ell + 1)
    np.testing.assert_allclose(found.error["TT"], found.truth["TT"] * np.sqrt(2 / modes), rtol=0.3)


@pytest.mark.parametrize(
    ("grid", "pixel_arcmin"), [(Flat(64), 4), (Healpix(16), 219.87)], ids=["flat", "healpix"]
)
def test_depth_and_given_foregrounds(lab, grid, pixel_arcmin):
    """One set of weights passes a known share of white noise, and of dust."""
    warm = 10 * white(grid)(5)[0]
    dusty = np.multiply.outer(dust(GHZ), warm)
    sky = ss.Sky.from_toml(lab.sky(grid, grid.field(0) + dusty + white(grid, 20)(0), gain_error=0))
    estimate = ss.ilc(sky, domain="global", textbook=True)
    weights = np.array(estimate.findings["bands"][0]["weights"])
    given = ss.Sky.from_toml(lab.sky(grid, dusty, "dust"))
    found = ss.ensemble(sky, estimate.weights, 10, foregrounds=given, depth=[20 * pixel_arcmin] * 6)
    window = np.array(sky._geometry.grid.pixel_window(found.edges[-1]))[found.ell.astype(int)]
    for part, rms in (
        ("noise", 20 * np.linalg.norm(weights)),
        ("foregrounds", 10 * weights @ dust(GHZ)),
    ):
        level = np.average(found.budget["TT"][part] * window**2, weights=found.ell)
        assert level == pytest.approx((rms * pixel_arcmin * ARCMIN) ** 2, rel=0.12)


@pytest.mark.parametrize(
    ("grid", "options", "names"),
    [
        (Car(4, 28), {"target": "y"}, ["yy"]),
        (Flat(48), {"target": "y"}, ["yy"]),
        (Healpix(16), {"field": "B"}, ["BB"]),
        (Flat(48), {"field": "QU"}, ["EE", "BB"]),
    ],
)
def test_every_grid_and_field_keeps_its_signal(lab, grid, options, names):
    planes = 2 if "field" in options else 1
    maps = np.stack([foregrounds(grid, seed=9 * k) / 10 for k in range(planes)], axis=1).squeeze()
    sky = ss.Sky.from_toml(lab.sky(grid, maps, gain_error=0), options.get("field", "T"))
    found = ss.ensemble(sky, ss.ilc(sky, **options).weights, 3, depth=[10] * 6)
    assert list(found.transfer) == names
    assert np.median(found.transfer[names[0]]) == pytest.approx(1, abs=0.02)
    # These data leave no residual, so foregrounds that were simulated must have been lowered.
    assert np.min(found.foreground_share[names[0]]) < 1


def test_matched_foregrounds_keep_within_the_data(lab):
    """Weights null this sky's foregrounds, whose spectra are fixed, but not those of another."""
    grid = Healpix(16)
    sky = ss.Sky.from_toml(with_splits(lab, grid, foregrounds(grid, noise=0), white(grid)))
    found = ss.ensemble(sky, ss.ilc(sky, target="y").weights, 3)
    assert np.sum(found.budget["yy"]["foregrounds"]) < 0.5 * np.sum(found.budget["yy"]["noise"])
    assert np.median(found.foreground_share["yy"]) < 0.5


def test_a_run_resumes_and_ranks_share_it(lab):
    sky, out = small_sky(lab), lab.folder / "out"
    call = {"weights": lab.weights, "foregrounds": "none"}
    ss.files.ensemble(sky, out, count=2, **call)
    first = (out / "simulation1.json").stat().st_mtime_ns
    (out / "simulation2.json").write_text('{"recipe": ')
    resumed = ss.files.ensemble(sky, out, count=4, **call)
    assert (out / "simulation1.json").stat().st_mtime_ns == first
    whole = ss.ensemble(ss.Sky.from_toml(sky), ss.Weights.load(lab.weights), 4, foregrounds="none")
    np.testing.assert_allclose(resumed.samples["TT"], whole.samples["TT"], rtol=1e-5)
    other = ss.files.ensemble(sky, out, count=4, seed=1, **call)
    assert not np.isclose(other.samples["TT"], whole.samples["TT"], rtol=1e-5).any()

    words = "sky.toml --weights weights.h5 --count 4 --foregrounds none -o ranks --threads 1"
    assert mpirun(lab.folder, 2, f"skysift ensemble {words}").returncode == 0
    shared = json.loads((lab.folder / "ranks/ensemble.json").read_text())
    np.testing.assert_allclose(shared["spectra"]["TT"]["samples"], whole.samples["TT"], rtol=1e-4)


def test_a_network(lab):
    sky = ss.Sky.from_toml(small_sky(lab))
    model = ss.train(sky, steps=1, width=4, depth=1)
    weights = ss.clean(sky, model).weights
    found = ss.ensemble(sky, weights, 2, model=model, foregrounds="none")
    assert np.median(found.transfer["TT"]) == pytest.approx(1, abs=0.01)
    assert np.sum(found.budget["TT"]["noise"]) == pytest.approx(
        np.sum(found.noise_of_splits["TT"]), rel=0.4
    )
    with pytest.raises(ss.InputError, match="need their model"):
        ss.ensemble(sky, weights, 2)


def test_a_sky_without_splits_is_told_what_it_needs(lab):
    sky = lab.sky(Healpix(16), foregrounds(Healpix(16)))
    lab.fit(sky)
    call = ("ensemble", sky, "--weights", lab.weights, "-o", lab.folder / "out")
    message = lab.skysift(*call, "--count", 2, status=2).stderr
    assert "`splits`" in message and "depth" in message and not (lab.folder / "out").exists()
    with pytest.raises(ss.InputError, match="count must lie between 2"):
        ss.files.ensemble(sky, lab.folder / "out", weights=lab.weights, count=1)


def test_steep_noise_on_a_cut_sky_stays_on_its_own_scales(lab):
    grid = Healpix(64)
    ell = np.arange(192)
    power = 1e-3 * (1 + (60 / ell.clip(2)) ** 3)

    def noise(seed):
        return np.array([hp.alm2map(random_alm(power, 10 * seed + k), 64) for k in range(6)])

    sky = ss.Sky.from_toml(with_splits(lab, grid, np.where(grid.latitude > 50, 0, np.nan), noise))
    estimate = ss.ilc(sky, domain="global", textbook=True)
    bins = {"lmin": 30, "lmax": 89, "bin_width": 20}
    found = ss.ensemble(sky, estimate.weights, 8, foregrounds="none", **bins)
    gain = np.sum(np.square(estimate.findings["bands"][0]["weights"]))
    window = np.square(sky._geometry.grid.pixel_window(191))
    expected = ss.spectra(estimate, **bins).predict("TT", gain * power / window)
    np.testing.assert_allclose(found.budget["TT"]["noise"], expected, rtol=0.3)
