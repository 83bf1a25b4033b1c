"""The splits, noise, variance and mask that an output carries."""

import pickle

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage

import skysift as ss

GHZ = (40, 90, 150, 220, 280)
NSIDE = 32
X, Y, Z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
RMS = 1.5 + Z


def observe(splits=2, planes=(), seed=0):
    """Each channel's splits, as (channels, splits, *planes, pixels)."""
    rng = np.random.default_rng(seed)
    cmb, dust = (hp.smoothing(m, 0.15) for m in rng.normal(0, 30, (2, 12 * NSIDE**2)))
    skies = np.array([cmb + dust * (nu / 150) ** 2 for nu in GHZ])
    noise = RMS * rng.normal(size=(len(GHZ), splits, *planes, Z.size))
    return skies.reshape(len(GHZ), 1, *(1 for _ in planes), -1) + noise


def sky_of(whole, splits=None, **keys):
    channels = [
        ss.Channel(
            whole[i],
            freq_ghz=nu,
            beam_arcmin=240 - 10 * i,
            unit="uK_CMB",
            **({} if splits is None else {"splits": list(splits[i])}),
        )
        for i, nu in enumerate(GHZ)
    ]
    return ss.Sky(channels, beam_arcmin=240, **keys)


@pytest.mark.parametrize(
    ("shares", "field"), [((1, 1), "T"), ((1, 1, 1), "B"), ((3, 1), "T"), ((1, 1), "QU")]
)
def test_each_split_is_what_the_frozen_weights_make_of_it(shares, field):
    splits = observe(len(shares), () if field == "T" else (2,))
    splits[..., X > 0.8] = np.nan
    whole = np.average(splits, axis=1, weights=shares)
    found = ss.ilc(sky_of(whole, splits), field=field)
    again = ss.ilc(sky_of(whole, splits), weights=found.weights)
    assert len(found.splits) == len(shares)
    for k, split in enumerate(found.splits):
        alone = ss.ilc(sky_of(splits[:, k]), weights=found.weights)
        assert not alone.splits and alone.noise is None and alone.variance is None
        np.testing.assert_allclose(split, alone.map, atol=2e-3)
        np.testing.assert_allclose(again.splits[k], alone.map, atol=2e-3)
    if len(shares) == 2:
        np.testing.assert_allclose(found.noise, (found.splits[0] - found.splits[1]) / 2, atol=1e-4)


@pytest.mark.parametrize("fill", [np.nan, 0])
def test_a_split_takes_the_whole_map_where_it_has_no_data(fill):
    splits = observe()
    whole, lacking, filled = splits.mean(axis=1), splits.copy(), splits.copy()
    lacking[1, 0, 500:520], filled[1, 0, 500:520] = fill, whole[1, 500:520]
    found = ss.ilc(sky_of(whole, lacking))
    expected = ss.ilc(sky_of(filled[:, 0]), weights=found.weights)
    np.testing.assert_allclose(found.splits[0], expected.map, atol=2e-3)


def test_variance_and_noise_follow_the_closed_form():
    rng, ramp = np.random.default_rng(1), np.linspace(1, 3, 200)
    splits = 50 * rng.normal(size=(200, 200)) + ramp * rng.normal(size=(3, 4, 200, 200))
    channels = [
        ss.Channel(one.mean(0), splits=list(one), freq_ghz=nu, **keys)
        for one, nu in zip(splits, GHZ, strict=False)
        for keys in [{"beam_arcmin": 2, "unit": "uK_CMB", "pixel_arcmin": 2}]
    ]
    found = ss.ilc(ss.Sky(channels), domain="global", textbook=True)
    expected = np.sum(np.square(found.findings["bands"][0]["weights"])) * ramp**2 / 4
    np.testing.assert_allclose(found.variance.mean(0)[10:-10], expected[10:-10], rtol=0.06)
    assert np.std(found.variance / expected) < 0.08
    assert np.mean(found.noise**2 / expected) == pytest.approx(1, abs=0.03)


def test_even_noise_that_is_correlated_gives_an_even_variance():
    rng, keys = np.random.default_rng(5), {"beam_arcmin": 1, "pixel_arcmin": 1, "unit": "uK_CMB"}
    channels = []
    for ghz in (90, 150):
        halves = ndimage.gaussian_filter(rng.normal(size=(2, 256, 256)), (0, 1.5, 1.5), mode="wrap")
        channels.append(ss.Channel(halves.mean(0), splits=list(halves), freq_ghz=ghz, **keys))
    variance = ss.ilc(ss.Sky(channels), domain="global").variance
    # Ten pixels square hold seven independent values, whose mean square scatters by half.
    assert variance.std() / variance.mean() < 0.15


def test_variance_follows_a_step_in_the_hits():
    hits = np.where(Z > 0.2, 20.0, 1.0)
    splits = np.random.default_rng(2).normal(size=(len(GHZ), 4, Z.size)) / np.sqrt(hits)
    keys = {"beam_arcmin": 1, "unit": "uK_CMB"}
    channels = [
        ss.Channel(one.mean(0), splits=list(one), freq_ghz=nu, **keys)
        for one, nu in zip(splits, GHZ, strict=True)
    ]
    found = ss.ilc(ss.Sky(channels, hits=hits), domain="global", textbook=True)
    expected = np.sum(np.square(found.findings["bands"][0]["weights"])) / hits / 4
    np.testing.assert_allclose(found.variance, expected, rtol=0.35)


def test_the_file_holds_them_after_its_other_extensions(tmp_path):
    splits = observe(planes=(2,))
    splits[..., X > 0.9] = np.nan
    mask, kept = np.clip(Z + 1, 0, 1), Y < 0.99
    found = ss.ilc(sky_of(splits.mean(1), splits, mask=mask, inpaint=kept), field="QU")
    pickle.loads(pickle.dumps(found)).save(tmp_path / "out.fits")
    with fits.open(tmp_path / "out.fits") as file:
        names = [hdu.name for hdu in file[1:]]
        assert file["VARIANCE"].columns[0].unit == "uK_CMB^2"
    assert names == ["MAP", "BEAM", "SKYSIFT", "SPLIT0", "SPLIT1", "NOISE", "VARIANCE", "MASK"]
    for name, maps in zip(names[3:], [*found.splits, found.noise, found.variance], strict=False):
        read = hp.read_map(tmp_path / "out.fits", None, hdu=name)
        np.testing.assert_array_equal(np.where(read < -1e20, np.nan, read), maps)
    expected = mask * kept * (X <= 0.9)
    np.testing.assert_allclose(hp.read_map(tmp_path / "out.fits", hdu="MASK"), expected, atol=1e-6)
    np.testing.assert_allclose(found.mask, expected, atol=1e-6)


def test_unequal_splits_and_a_whole_sky_add_nothing(tmp_path):
    splits = observe(3)
    found = ss.ilc(sky_of(splits.mean(1), [splits[0, :2], *splits[1:]]))
    found.save(tmp_path / "out.fits")
    assert found.mask is None and not found.splits
    assert len(fits.info(tmp_path / "out.fits", False)) == 4


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_clean_passes_splits_through_its_network(tmp_path, recipe):
    (tmp_path / "sim.toml").write_text('count = 4\nsize = 32\npixel_arcmin = 2\ninstrument = "act"')
    patches = ss.simulate(tmp_path / "sim.toml")
    model = ss.train(patches, steps=5, width=4, depth=1, recipe=recipe)
    rng, native = np.random.default_rng(0), patches[0].sky._native.channels

    def sky(offsets, split):
        channels = []
        for one, offset in zip(native, offsets, strict=True):
            values = one.maps.t.reshape(32, 32)
            keys = {"splits": [values + offset, values - offset]} if split else {}
            keys |= {"freq_ghz": one.freq_ghz, "beam_arcmin": one.beam.fwhm_arcmin}
            whole = values if split else values + offset
            channels.append(ss.Channel(whole, unit="uK_CMB", pixel_arcmin=2, **keys))
        return ss.Sky(channels)

    noise = rng.normal(0, 5, (len(native), 32, 32))
    found = ss.clean(sky(noise, True), model)
    data = {"linearize_at": sky(0 * noise, False)} if recipe == "default" else {}
    for split, sign in zip(found.splits, (1, -1), strict=True):
        alone = ss.clean(sky(sign * noise, False), model, weights=found.weights, **data)
        np.testing.assert_allclose(split, alone.map, atol=0.01 * np.std(found.noise))
    found.save(tmp_path / "out.fits")
    names = [row[1] for row in fits.info(tmp_path / "out.fits", False)]
    assert names[:5] == ["MAP", "CORRECTION", "BEAM", "SKYSIFT", "SPLIT0"]


def test_scores_keep_to_the_mask_and_to_the_field(skysift, tmp_path):
    whole = observe(planes=(2,))[:, 0]
    for field in ("B", "QU"):
        found = ss.ilc(sky_of(whole, mask=0.4 * (Z > 0)), field=field)
        found.save(tmp_path / f"{field}.fits")
        hp.write_map(tmp_path / f"true_{field}.fits", found.map + 100 * (Z < 0) * X, coord=None)
        if field == "B":
            truth = found.map + 100 * (Z < 0) * X
            assert ss.evaluate(found, truth)["error"] < 1e-4
            assert ss.evaluate(found, truth, mask=np.ones(Z.size))["error"] > 10
    hp.write_map(tmp_path / "tqu.fits", [X * Y, *found.map])
    for field, truth in [("B", "true_B"), ("QU", "true_QU"), ("QU", "tqu")]:
        scores = ss.files.evaluate(tmp_path / f"{field}.fits", tmp_path / f"{truth}.fits")
        assert scores["error"] < 1e-4
    for out, truth, words in [("QU", "true_B", "has no Q map"), ("B", "tqu", "holds Q and U")]:
        done = skysift(
            "evaluate", tmp_path / f"{out}.fits", "--truth", tmp_path / f"{truth}.fits", status=2
        )
        assert words in done.stderr
