"""The weights: against NumPy, on real data, and under constraints."""

import json

import h5py
import healpy as hp
import numpy as np
import pytest
from skies import (
    GHZ,
    Car,
    Flat,
    Healpix,
    dust,
    foregrounds,
    read,
    rms,
    synchrotron,
    textbook_weights,
    tsz,
    write_patches,
    write_toml,
)

GRID = Healpix()
PLAIN = ("--domain", "global", "--textbook")
ONES = np.ones(len(GHZ))
WMAP = {"K": 23, "Ka": 33, "Q": 41, "V": 61, "W": 94}


@pytest.fixture(scope="module")
def cmb():
    return 70 * GRID.field(0)


@pytest.fixture(scope="module")
def maps(cmb):
    return (cmb + foregrounds(GRID)).astype(np.float32).astype(float)


@pytest.fixture(scope="module")
def wmap(data):
    files = [data / "wmap9" / f"wmap_band_smth_imap_r7_9yr_{band}_v5.fits" for band in WMAP]
    channels = [
        {"file": file, "freq_ghz": ghz, "beam_arcmin": 60, "unit": "mK"}
        for file, ghz in zip(files, WMAP.values(), strict=True)
    ]
    return channels, 1e3 * np.array([hp.read_map(file, dtype=float) for file in files])


def test_wmap_textbook_ilc_equals_numpys(lab, wmap):
    channels, maps = wmap
    found = lab.ilc(write_toml(lab.folder / "wmap.toml", channels), *PLAIN)
    assert rms(found - textbook_weights(np.cov(maps), np.ones(5)) @ maps) < 0.05


def test_wmap_regions_are_fitted_on_one_column_and_applied_on_another(lab, wmap, data):
    channels, maps = wmap
    path = data / "wmap9" / "wmap_ilc_rgn_defn_r7_9yr_v5.fits"
    keys = {"regions": path, "regions_column": 1, "regions_fit_column": 0}
    sky = write_toml(lab.folder / "wmap.toml", channels, **keys)
    found = lab.ilc(sky, "--domain", "regions", "--textbook")
    published = [
        [0.1467, -0.7178, -0.3137, 2.3305, -0.4457],
        [0.0586, -0.6083, 0.0631, 2.1047, -0.6181],
    ]
    np.testing.assert_allclose(lab.band_weights()[:2], published, atol=1e-4)
    bits, labels = read(path).astype(int)
    for region in range(12):
        weights = textbook_weights(np.cov(maps[:, bits >> region & 1 == 1]), np.ones(5))
        assert rms((found - weights @ maps)[labels == region]) < 0.05, region


def test_wmap_needlet_ilc_is_close_to_smica(lab, wmap, data):
    mask = data / "planck" / "com_mask_cutoff_0.9_nside_128.fits.gz"
    sky = write_toml(lab.folder / "wmap.toml", wmap[0], mask=mask)
    kept = read(mask) > 0
    ours, smica = (
        hp.remove_dipole(np.where(kept, values, hp.UNSEEN))[kept]
        for values in (
            lab.ilc(sky, "--domain", "needlet"),
            read(data / "planck" / "map_smica_nside_128.fits"),
        )
    )
    assert rms(ours - smica) < 6.5
    assert ours @ smica / (smica @ smica) == pytest.approx(1, abs=0.005)


def twin_transfer(lab, *options, seeds=12):
    """The mean transfer in bins of ell, from pairs of skies with opposite signals."""
    cross = auto = 0
    for seed in range(seeds):
        signal, rest = 70 * GRID.field(seed), foregrounds(GRID, noise=20, seed=100 + 3 * seed)
        plus, minus = (lab.ilc(lab.sky(GRID, rest + s * signal), *options) for s in (1, -1))
        cross += hp.anafast((plus - minus) / 2, signal, lmax=GRID.lmax)
        auto += hp.anafast(signal, lmax=GRID.lmax)
    edges = [11, 20, 40]
    return np.add.reduceat(cross, edges) / np.add.reduceat(auto, edges)


@pytest.mark.parametrize("domain", ["needlet", "harmonic", "local", "global"])
def test_the_default_keeps_the_signal(lab, domain):
    transfer = twin_transfer(lab, "--domain", domain)
    np.testing.assert_allclose(transfer, 1, atol=0.005)


def test_textbook_weights_lose_signal(lab):
    transfer = twin_transfer(lab, "--domain", "needlet", "--textbook", seeds=2)
    assert transfer[0] < 0.99


@pytest.mark.parametrize("textbook", [[], ["--textbook"]], ids=["default", "textbook"])
@pytest.mark.parametrize("domain", ["global", "regions", "local", "harmonic", "needlet"])
@pytest.mark.parametrize(
    "grid",
    [Healpix(), Car(), Car(1, 100, [[-50, 40], [10, -40]]), Flat()],
    ids=["healpix", "car", "part", "flat"],
)
def test_every_domain_cleans_and_replays_on_every_grid(lab, grid, domain, textbook):
    cmb, injected = 70 * grid.field(0), 70 * grid.field(1)
    maps = cmb + 10 * foregrounds(grid, noise=0.1)  # 200 uK in the cleanest channel
    grid.write(lab.folder / "regions.fits", (grid.latitude > np.median(grid.latitude)) * 1.0)
    sky = lab.sky(grid, maps, regions="regions.fits")
    first = lab.fit(sky, "--domain", domain, *textbook)
    assert np.std(first - cmb) < (30 if textbook else 15)  # from chance correlation
    second = lab.replay(lab.sky(grid, maps + injected))
    assert rms(second - first - injected) < 1e-4 * rms(injected)


def test_textbook_harmonic_weights_equal_numpys(lab, maps):
    edges = [20, 40]
    sky = lab.sky(GRID, maps, lmax=GRID.lmax, needlets={"edges": edges})
    lab.ilc(sky, "--domain", "harmonic", "--textbook")
    alm = np.array([hp.map2alm(m, GRID.lmax) for m in maps])
    ell, m = hp.Alm.getlm(GRID.lmax)
    for band, found in enumerate(lab.band_weights()):
        weight = (np.digitize(ell, edges) == band) * np.where(m == 0, 1, 2)
        covariance = ((alm * weight) @ alm.conj().T).real
        residual = (found - textbook_weights(covariance, ONES)) @ alm
        assert rms(abs(residual[weight > 0])) < 1e-3 * rms(abs((found @ alm)[weight > 0]))


def test_a_mask_weights_the_fit(lab, maps):
    weight = np.clip(GRID.latitude / 40, 0, 1)
    GRID.write(lab.folder / "mask.fits", weight)
    found = lab.ilc(lab.sky(GRID, maps, mask="mask.fits"), *PLAIN)
    assert rms(found - textbook_weights(np.cov(maps, aweights=weight), ONES) @ maps) < 0.01


@pytest.mark.parametrize(
    ("needlets", "bands"),
    [
        ({"fwhm_arcmin": [900, 400, 200]}, 4),
        ({"peaks": [0, 20, 40, 70]}, 4),
        ({"edges": [20, 45], "widths": [8, 12]}, 3),
    ],
    ids=["gaussian", "cosine", "tapered"],
)
def test_every_shape_of_needlet_sums_to_the_whole(lab, cmb, maps, needlets, bands):
    found = lab.fit(lab.sky(GRID, maps, lmax=GRID.lmax, needlets=needlets))
    assert len(lab.bands()) == bands
    assert rms(found - cmb) < 2
    assert rms(lab.replay(lab.sky(GRID, [cmb] * 6, lmax=GRID.lmax)) - cmb) < 0.01


def test_deprojection_equals_numpys(lab, maps):
    found = lab.ilc(lab.sky(GRID, maps), *PLAIN, "--deproject", "y", "dust:beta=1.7,T=15")
    responses = [ONES, tsz(GHZ) / 1e6, dust(GHZ, 1.7, 15)]
    assert rms(found - textbook_weights(np.cov(maps), responses, [1, 0, 0]) @ maps) < 0.01


@pytest.mark.parametrize("domain", ["local", "harmonic", "needlet"])
def test_a_deprojected_component_does_not_reach_the_output(lab, maps, domain):
    first = lab.fit(lab.sky(GRID, maps), "--domain", domain, "--deproject", "y")
    clusters = np.outer(tsz(GHZ), 1e-4 * GRID.field(7))
    assert rms(lab.replay(lab.sky(GRID, maps + clusters)) - first) < 1e-4 * rms(clusters)


def test_deprojection_in_some_bands(lab, maps):
    sky = lab.sky(GRID, maps, needlets={"peaks": [0, 20, 40, 70]})
    lab.fit(sky, "--deproject", "cib:bands=1-2")
    response = abs(lab.response("cib"))
    assert response[1:3].max() < 1e-9
    assert response[[0, 3]].min() > 1e-4


@pytest.mark.parametrize("textbook", [[], ["--textbook"]], ids=["default", "textbook"])
def test_partial_deprojection_removes_that_share(lab, maps, textbook):
    sky = lab.sky(GRID, maps)
    lab.fit(sky, "--domain", "global", *textbook)
    free = lab.response("y")
    lab.fit(sky, "--domain", "global", *textbook, "--deproject", "y:strength=0.9")
    np.testing.assert_allclose(lab.response("y"), 0.1 * free, rtol=0.02)


def test_the_response_of_saved_weights(lab, maps):
    lab.fit(lab.sky(GRID, maps), "--domain", "harmonic")
    weights = lab.band_weights()
    np.testing.assert_allclose(lab.response("cmb"), 1, atol=1e-12)
    np.testing.assert_allclose(lab.response("y"), weights @ tsz(GHZ), rtol=1e-5)
    np.testing.assert_allclose(lab.response("sync:beta=-2"), weights @ synchrotron(GHZ, -2), 1e-5)


def test_constraints_that_cannot_be_met_are_named(lab, maps):
    three = lab.sky(GRID, maps[2:5], ghz=GHZ[2:5], needlets={"peaks": [0, 20, 40, 70]})
    message = lab.refusal(three, "--deproject", "y", "cib", "sync:bands=2")
    assert "band 2" in message and "cmb, y, cib, sync" in message
    message = lab.refusal(three, "--deproject", "ksz")
    assert "band 0" in message and "cannot tell apart" in message
    assert "0 to 3" in lab.refusal(three, "--deproject", "y:bands=7")
    assert "3 channels" in lab.refusal(three, "--target", "1,2")


@pytest.mark.parametrize("target", ["y", "1,-2,0.5,3,0,1"])
def test_other_targets_come_out_in_their_own_unit(lab, maps, target):
    response = tsz(GHZ) if target == "y" else np.array(target.split(","), float)
    signal = GRID.field(5) * 200 / rms(response)
    found = lab.ilc(lab.sky(GRID, maps + np.outer(response, signal)), "--target", target)
    assert rms(found - signal) < 0.05 * rms(signal)
    assert lab.info(lab.output)["unit"] == ""


def test_a_template_removes_what_the_channels_cannot(lab, cmb):
    noise = np.random.default_rng(0).normal(size=(2, cmb.size))
    tracer = GRID.field(9)  # of a foreground with the CMB's own spectrum
    maps = [*(cmb + 50 * tracer + noise), 1e-4 * tracer]
    each = {2: {"template": True, "freq_ghz": None, "unit": None}}
    error = lab.ilc(lab.sky(GRID, maps, ghz=(90, 150, 0), each=each)) - cmb
    assert rms(error) < 0.1 * rms(50 * tracer)


def test_cross_splits_leave_noise_out_of_the_covariance(lab, maps):
    noise = 30 * np.random.default_rng(0).normal(size=(2, *maps.shape))
    each = {i: {"splits": [f"a{i}.fits", f"b{i}.fits"]} for i in range(3)}
    a, b = (maps + noise)[:, [0, 3, 5]]
    for name, split in [("a", a), ("b", b)]:
        lab.sky(GRID, split, name, ghz=GHZ[:3])
    sky = lab.sky(GRID, (a + b) / 2, ghz=(30, 143, 353), each=each)
    lab.ilc(sky, *PLAIN, "--cross-splits")
    cross = np.cov(a, b)[:3, 3:]
    expected = textbook_weights(cross + cross.T, np.ones(3))
    np.testing.assert_allclose(lab.band_weights()[0], expected, atol=1e-5)
    lab.ilc(sky, "--cross-splits")
    np.testing.assert_allclose(lab.band_weights()[1:3], [expected] * 2, atol=0.02)
    assert "two splits" in lab.refusal(lab.sky(GRID, maps), "--cross-splits")


def test_the_covariance_may_come_from_a_simulation(lab, cmb, maps):
    simulated = foregrounds(GRID, noise=5, seed=50)
    simulation = lab.sky(GRID, simulated, "simulation")
    sky = lab.sky(GRID, maps)
    found = lab.ilc(sky, *PLAIN, "--covariance-from", simulation)
    assert rms(found - textbook_weights(np.cov(simulated), ONES) @ maps) < 0.01
    found = lab.ilc(sky, "--covariance-from", simulation)
    lab.fit(simulation)
    assert rms(found - lab.replay(sky)) < 1e-3
    assert rms(found - cmb) < 2


def test_a_simulation_takes_the_gaps_of_the_data_and_may_have_no_others(lab, maps):
    seen = GRID.latitude > 0
    simulated = np.array(foregrounds(GRID, noise=5, seed=50))
    sky = lab.sky(GRID, np.where(seen, maps, np.nan))
    spoilt = lab.sky(GRID, np.where(seen, simulated, simulated[::-1]), "spoilt")
    found = lab.ilc(sky, *PLAIN, "--covariance-from", spoilt)
    expected = textbook_weights(np.cov(simulated[:, seen]), ONES) @ maps
    assert rms((found - expected)[seen]) < 0.01
    smaller = lab.sky(GRID, np.where(GRID.latitude > 30, simulated, np.nan), "smaller")
    assert "the simulation must cover the data" in lab.refusal(sky, "--covariance-from", smaller)


@pytest.mark.parametrize("domain", ["global", "needlet"])
def test_a_stated_gain_error_does_not_inflate_the_weights(lab, cmb, maps, domain):
    assert rms(lab.ilc(lab.sky(GRID, maps, lmax=GRID.lmax), "--domain", domain) - cmb) < 3
    assert np.linalg.norm(lab.band_weights(), axis=1).max() < 3


def test_a_stated_gain_error_protects_the_signal(lab, cmb):
    gains = 1 + 0.005 * np.array([1, -1, 1, -1, 1, -1])
    maps = gains[:, None] * (cmb + foregrounds(GRID, noise=0.2))

    def slope(gain_error):
        return lab.ilc(lab.sky(GRID, maps, gain_error=gain_error)) @ cmb / (cmb @ cmb)

    assert slope(0) < 0.8
    assert slope(0.005) == pytest.approx(1, abs=0.015)
    for band in lab.bands():
        assert band["calibration_rms"] == pytest.approx(0.005 * np.linalg.norm(band["weights"]))


def test_a_stated_beam_error_protects_the_signal(lab):
    true_widths = 200 * (1 + 0.02 * np.array([1, -1, 1, -1, 1, -1]))
    maps = [70 * GRID.field(0, w) for w in true_widths] + foregrounds(GRID, fwhm=200, noise=0.05)
    cmb = 70 * GRID.field(0, 200)

    def transfer(beam_error):
        found = lab.ilc(lab.sky(GRID, maps, fwhm=200, gain_error=0, beam_error=beam_error))
        return hp.anafast(found, cmb)[20:50].sum() / hp.anafast(cmb)[20:50].sum()

    assert transfer(0) < 0.8
    assert transfer(0.02) == pytest.approx(1, abs=0.03)


def test_weights_for_another_instrument_are_refused(lab, maps):
    lab.fit(lab.sky(GRID, maps), *PLAIN)
    saved = ("--weights", lab.weights)
    assert "freq_ghz" in lab.refusal(lab.sky(GRID, maps[::-1], ghz=GHZ[::-1]), *saved)
    assert "target" in lab.refusal(lab.sky(GRID, maps), *saved, "--target", "y")
    assert "grid" in lab.refusal(lab.sky(Healpix(16), hp.ud_grade(maps, 16)), *saved)


def test_evaluate_scores_a_sky_as_healpy_does(skysift, lab, cmb):
    found = 0.9 * cmb + 10 * GRID.field(3)
    GRID.write(lab.output, found, column_units="uK_CMB")
    GRID.write(lab.folder / "truth.fits", 1e-6 * cmb, column_units="K_CMB")
    call = ("evaluate", lab.output, "--truth", lab.folder / "truth.fits", "--json")
    scores = json.loads(skysift(*call).stdout)
    assert scores["error"] == pytest.approx(rms(found - cmb), rel=1e-3)
    assert scores["slope"] == pytest.approx(found @ cmb / (cmb @ cmb), rel=1e-3)
    modes = 2 * np.arange(GRID.lmax + 1) + 1
    starts = scores["bands"]["edges"][:-1]
    cross = np.add.reduceat(modes * hp.anafast(found, cmb, lmax=GRID.lmax), starts)
    np.testing.assert_allclose(
        scores["bands"]["cross"], cross / np.add.reduceat(modes, starts), 2e-3
    )


def test_evaluate_scores_patches_against_the_textbook_ilc(skysift, tmp_path):
    patches, output = write_patches(tmp_path / "set.h5"), tmp_path / "out.h5"
    skysift("ilc", patches, "-o", output, *PLAIN)
    scores = json.loads(skysift("evaluate", output, "--truth", patches, "--json").stdout)
    with h5py.File(output) as ours, h5py.File(patches) as truth:
        errors = np.std(ours["map"][:] - truth["cmb"], axis=(1, 2))
    np.testing.assert_allclose(scores["errors"], errors, rtol=1e-4)
    assert scores["gain"] == pytest.approx(1)


def test_bright_clusters_neither_spoil_the_weights_nor_are_lost(skysift, tmp_path):
    """Chance correlation with a few clusters would be most of the error of a plain fit."""
    grid, rng = Flat(96), np.random.default_rng(3)
    rows, columns = np.indices(grid.shape)
    clusters = np.zeros((24, *grid.shape))
    for patch in clusters:
        for row, column, core in rng.uniform([0, 0, 1], [96, 96, 3], (5, 3)):
            patch += 1e-4 * np.exp(-np.hypot(rows - row, columns - column) / core)
    rest = np.array([foregrounds(grid, seed=3 * i) + 70 * grid.field(900 + i) for i in range(24)])

    def estimate(y, *options):
        with h5py.File(tmp_path / "set.h5", "w") as file:
            maps = rest + tsz(GHZ)[:, None, None] * y[:, None]
            file.update(maps=maps, freq_ghz=GHZ, beam_arcmin=0.0, pixel_arcmin=4.0)
        skysift("ilc", tmp_path / "set.h5", "--target", "y", "-o", tmp_path / "y.h5", *options)
        with h5py.File(tmp_path / "y.h5") as file:
            return file["map"][:].astype(float)

    def error(y, *options):
        return np.mean((estimate(y, *options) - y).var((1, 2)))

    floor = error(0 * clusters)
    assert error(clusters) < 1.1 * floor
    assert error(clusters, "--textbook") > 2 * floor
    kept = (estimate(clusters) - estimate(-clusters)) / 2
    assert np.sum(kept * clusters) / np.sum(clusters**2) == pytest.approx(1, abs=1.5e-3)
