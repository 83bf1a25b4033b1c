"""`skysift spectra`, against closed forms, simulations and NaMaster's own flat-sky code."""

import json

import healpy as hp
import numpy as np
import pytest
from pixell import curvedsky, enmap
from scipy import stats

import skysift as ss
from skysift.power.analysis import layout_of
from skysift.power.covariance import Sampling
from skysift.power.flat import FlatCoupling
from skysift.power.layout import Bins, tapered
from skysift.power.likelihood import Evidence, Likelihood, theory
from skysift.power.measure import measure
from skysift.power.pixels import ARCMIN, Pixels
from skysift.power.scalar import ScalarCoupling
from skysift.power.sources import Source
from skysift.power.tensor import fit_r

pymaster = pytest.importorskip("pymaster")

NSIDE = 32
X, Y, Z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
ELL = np.arange(3 * NSIDE)


def draw(rng, cl):
    size = hp.Alm.getsize(len(cl) - 1)
    alm = (rng.normal(size=size) + 1j * rng.normal(size=size)) / np.sqrt(2)
    alm[: len(cl)] = rng.normal(size=len(cl))
    return hp.almxfl(alm, np.sqrt(cl))


def sky_of(rng, maps, rms, splits=2, mask=None, ghz=(90, 150), **keys):
    """Channels that see `maps`, or each its own if that is a function of GHz."""
    channels = []
    for nu in ghz:
        seen = maps(nu) if callable(maps) else maps
        parts = [seen + rms * np.sqrt(splits) * rng.normal(size=seen.shape) for _ in range(splits)]
        whole = sum(parts) / splits
        own = {"splits": parts} if splits > 1 else {}
        channels.append(ss.Channel(whole, freq_ghz=nu, unit="uK_CMB", **own, **keys))
    return ss.Sky(channels, mask=mask)


def separated(sky, **options):
    return ss.ilc(sky, domain="global", **options)


def pulls(found, name, cl):
    return (found.power[name] - found.predict(name, cl)) / found.error[name]


def test_on_the_whole_sky_it_is_the_mean_cross_spectrum_without_the_beam():
    rng, beam = np.random.default_rng(0), hp.gauss_beam(200 * ARCMIN, ELL[-1])
    signal = hp.alm2map(draw(rng, beam**2 * (ELL > 1) * (ELL < 64)), NSIDE)
    out = separated(sky_of(rng, signal, 40, 3, beam_arcmin=200, pixel_window=False))
    found = ss.spectra(out, lmin=2, lmax=61, bin_width=10)
    cross = np.mean([hp.anafast(out.splits[k], out.splits[k - 1]) for k in range(3)], axis=0)
    binned = (cross[2:62].reshape(6, 10).sum(1)) / (beam[2:62] ** 2).reshape(6, 10).sum(1)
    np.testing.assert_allclose(found.power["TT"], binned, rtol=2e-3)
    signal, noise = found.power["TT"], found.noise["TT"]
    knox = np.sqrt((2 * (signal + noise) ** 2 + noise**2) / np.diff(found.edges**2))
    np.testing.assert_allclose(found.error["TT"][1:], knox[1:], rtol=0.05)


def test_the_pixel_window_is_divided_out():
    rng, ell = np.random.default_rng(1), np.arange(64)
    alm = draw(rng, np.ones(64))
    means = hp.ud_grade(hp.alm2map(alm, 8 * NSIDE), NSIDE)
    found = ss.spectra(separated(sky_of(rng, means, 1e-3, beam_arcmin=1)), lmax=60)
    expected = found.predict("TT", hp.alm2cl(alm) * (ell > 1))
    np.testing.assert_allclose(found.power["TT"][1:], expected[1:], rtol=0.04)


def test_means_and_errors_hold_over_simulations_with_uneven_noise():
    rng, pixels, count = np.random.default_rng(2), Pixels((48, 64), None, (0.002, 0.002)), 120
    k = np.hypot(*np.meshgrid(*[2 * np.pi * np.fft.fftfreq(128, 0.002)] * 2))
    rms = np.linspace(0.3, 2, 64) * np.ones((48, 1))
    weight = tapered(pixels, np.ones(pixels.shape), 0.02)[0]
    bins = Bins(np.arange(0, 1561, 120), slice(1, 9))
    coupling, values, errors = FlatCoupling(pixels, weight, bins), [], []
    for _ in range(count):
        white = np.fft.fft2(rng.normal(size=k.shape))
        signal = np.fft.ifft2(white * 1e-3 / np.hypot(1, k / 300) / 0.002).real[:48, :64]
        splits = [signal + 0.4 * rms * rng.normal(size=(1, 48, 64)) for _ in range(2)]
        source = Source("", pixels, "T", splits, weight, has_pixel_window=False, variance=rms**2)
        found = measure(source, None, coupling, bins)
        values.append(found.signal[:, 0, 0])
        errors.append(np.diag(found.sampling.covariance([found.signal, found.noise], [(0, 0)])))
    expected = found.windows[0, 0] @ (1e-6 / (1 + (np.arange(bins.lmax + 1) / 300) ** 2))
    scatter = np.std(values, axis=0)
    assert np.abs((np.mean(values, axis=0) - expected) / scatter * np.sqrt(count)).max() < 3.5
    assert np.mean(scatter / np.sqrt(np.mean(errors, axis=0))) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("kind", ["healpix", "flat"])
def test_the_largest_scales_do_not_spread_into_the_bins(kind):
    rng = np.random.default_rng(15)
    if kind == "healpix":
        pixels, mask, lmin = Pixels((Z.size,)), 1.0 * (Z > 0.6), 25
        white = hp.alm2map(draw(rng, np.ones(64)), NSIDE)
        large = hp.alm2map(draw(rng, 1e5 * np.array([0, 0, 1, 1.0])), NSIDE)
    else:
        pixels, mask, lmin = Pixels((64, 64), None, (0.002, 0.002)), np.ones((64, 64)), 240
        white = rng.normal(size=(64, 64))
        large = np.ones((64, 1)) * 5 * np.sin(np.arange(64) / 25)
    found = []
    for values in (white, white + large):
        source = Source("", pixels, "B", [values[None]] * 2, mask, variance=mask)
        found.append(measure(source, None, *layout_of([source], mask, (lmin, None, None))[:2]))
    np.testing.assert_allclose(found[1].signal, found[0].signal, rtol=0.2)


def test_flat_spectra_agree_with_namaster():
    rng, pixels = np.random.default_rng(3), Pixels((48, 48), None, (0.002, 0.002))
    weight, maps = tapered(pixels, np.ones((48, 48)), 0.02)[0], rng.normal(size=(1, 48, 48))
    edges = np.arange(0, 1561, 260)
    coupling = FlatCoupling(pixels, weight, Bins(edges, slice(6)))
    ours = coupling.spectra(*[coupling.transform(maps)] * 2)[0, 0]
    wide, padded = np.pad(weight, (0, 24)), np.pad(maps[0], (0, 24))
    field = pymaster.NmtFieldFlat(0.144, 0.144, wide, [padded])
    bins = pymaster.NmtBinFlat(edges[:-1], [*edges[1:-1], 3000])
    theirs = pymaster.compute_full_master_flat(field, field, bins)[0]
    np.testing.assert_allclose(ours, theirs, rtol=0.01)


def test_scalar_spectra_on_the_sphere_agree_with_namaster():
    rng, pixels = np.random.default_rng(13), Pixels((Z.size,))
    weight = tapered(pixels, 1.0 * (Z > -0.2), 0.3)[0]
    cl, edges = 1 / (1 + (ELL / 20) ** 2), np.arange(0, 97, 8)
    maps = hp.alm2map(draw(rng, cl * (ELL < 56)), NSIDE)[None]
    coupling = ScalarCoupling(pixels, weight, Bins(edges, slice(12)))
    field, bins = pymaster.NmtField(weight, maps), pymaster.NmtBin.from_edges(edges[:-1], edges[1:])
    workspace = pymaster.NmtWorkspace.from_fields(field, field, bins)
    theirs = workspace.decouple_cell(pymaster.compute_coupled_cell(field, field))[0]
    ours = coupling.spectra(*[coupling.transform(maps)] * 2)[0, 0]
    np.testing.assert_allclose(ours[:7], theirs[:7], rtol=2e-3)
    windows = workspace.get_bandpower_windows()[0, :, 0]
    np.testing.assert_allclose(coupling.windows(1, 1)[0, 0], windows, atol=1e-4)
    seen = [workspace.couple_cell([cl]) / np.mean(weight**2)] * 4
    pair = pymaster.NmtCovarianceWorkspace.from_fields(field, field)
    covariance = pymaster.gaussian_covariance(pair, 0, 0, 0, 0, *seen, workspace)
    np.testing.assert_allclose(np.diag(coupling.covariance(cl)), np.diag(covariance), rtol=0.01)


def polarized(kind, rng):
    """Q and U with E a thousand times the power of B; their keys; a mask; and C_ell^EE."""
    if kind == "flat":
        ky, kx = np.meshgrid(*[2 * np.pi * np.fft.fftfreq(256, 10 * ARCMIN)] * 2, indexing="ij")
        shape = np.exp(-((np.hypot(kx, ky) / 500) ** 2)) / (10 * ARCMIN)
        e, b = np.fft.fft2(rng.normal(size=(2, 256, 256))) * shape
        p = np.fft.ifft2((e + 1j * b / np.sqrt(1000)) * np.exp(2j * np.arctan2(ky, kx)))[:128, :160]
        keys = {"beam_arcmin": np.sqrt(16 * np.log(2)) / 500 / ARCMIN, "pixel_arcmin": 10}
        return np.array([p.real, p.imag]), keys, None
    beam = hp.gauss_beam(200 * ARCMIN, 75) ** 2 * (np.arange(76) > 1)
    alms = np.array([0 * draw(rng, beam), draw(rng, beam), draw(rng, beam / 1000)])
    if kind == "healpix":
        return hp.alm2map(alms, 64)[1:], {"beam_arcmin": 200}, hp.ud_grade(1.0 * (X > -0.3), 64)
    whole = enmap.zeros(*enmap.fullsky_geometry(res=np.radians(1), dims=(3,)))
    maps = curvedsky.alm2map(alms, whole)[1:]
    return maps, {"beam_arcmin": 200, "polcconv": "COSMO"}, 1.0 * (maps.posmap()[0] > -0.3)


@pytest.mark.parametrize("kind", ["healpix", "car", "flat"])
def test_b_is_pure_on_every_grid(kind):
    rng = np.random.default_rng(4)
    maps, keys, mask = polarized(kind, rng)
    out = separated(sky_of(rng, maps, 1e-3, mask=mask, pixel_window=False, **keys), field="QU")
    limits = {"lmin": 100, "lmax": 500} if kind == "flat" else {"lmin": 8, "lmax": 60}
    found = ss.spectra(out, **limits)
    for name, level in [("EE", 1), ("BB", 1e-3), ("EB", 0)]:
        assert np.mean(pulls(found, name, np.full(2000, level)) ** 2) < 2.5, name


@pytest.mark.parametrize("mirrored", [False, True])
def test_b_is_pure_in_a_small_image_of_the_sky(mirrored):
    rng, box = np.random.default_rng(11), np.radians([[-2, 2], [2, -2]])
    beam = hp.gauss_beam(12 * ARCMIN, 1400) ** 2 * (np.arange(1401) > 200)
    alms = np.array([0 * draw(rng, beam), draw(rng, beam), draw(rng, beam / 100)])
    geometry = enmap.geometry(box, res=4 * ARCMIN)
    maps = curvedsky.alm2map(alms, enmap.zeros((3, *geometry[0]), geometry[1]))[1:]
    maps = maps[..., ::-1] if mirrored else maps
    keys = {"beam_arcmin": 12, "pixel_window": False, "polcconv": "COSMO"}
    found = ss.spectra(separated(sky_of(rng, maps, 1e-3, **keys), field="QU"), lmin=350, lmax=1300)
    assert np.mean(found.power["BB"]) / np.mean(found.power["EE"]) == pytest.approx(0.01, rel=0.5)


def test_a_partial_healpix_output_gives_what_a_whole_one_does(tmp_path):
    rng, seen = np.random.default_rng(12), X > 0.6
    signal, text = hp.alm2map(draw(rng, np.ones(64)), NSIDE), ""
    for nu in (90, 150):
        splits = signal + 10 * rng.normal(size=(2, Z.size))
        for name, values in zip("abc", [splits.mean(0), *splits], strict=True):
            for partial in (True, False):
                (tmp_path / str(partial)).mkdir(exist_ok=True)
                path = tmp_path / str(partial) / f"{name}{nu}.fits"
                hp.write_map(path, np.where(seen, values, hp.UNSEEN), partial=partial, dtype="f4")
        text += f'[[channel]]\nfile = "a{nu}.fits"\nsplits = ["b{nu}.fits", "c{nu}.fits"]\n'
        text += f'freq_ghz = {nu}\nbeam_arcmin = 10\nunit = "uK_CMB"\n'
    found = []
    for folder in (tmp_path / "True", tmp_path / "False"):
        (folder / "sky.toml").write_text(text)
        ss.files.ilc(folder / "sky.toml", folder / "out.fits", domain="global", textbook=True)
        found.append(ss.spectra(folder / "out.fits").power["TT"])
    np.testing.assert_allclose(*found, rtol=1e-3)


def test_a_tracer_on_car_and_the_sacc_file(skysift, tmp_path):
    sacc = pytest.importorskip("sacc")
    rng = np.random.default_rng(5)
    geometry = enmap.fullsky_geometry(res=np.radians(1.5))
    signal, own = (
        curvedsky.alm2map(draw(rng, np.ones(80)), enmap.zeros(*geometry))[10:90] for _ in range(2)
    )
    out = separated(sky_of(rng, signal, 20, beam_arcmin=1, pixel_window=False))
    out.save(tmp_path / "out.fits")
    enmap.write_map(str(tmp_path / "tracer.fits"), 100 + 3 * signal + own)
    files = [tmp_path / name for name in ("out.fits", "tracer.fits", "bands.sacc")]
    done = skysift("spectra", *files[:2], "-o", files[2], "--json", "--lmax", 40, "--lmin", 5)
    printed = json.loads(done.stdout)["spectra"]
    found = ss.spectra(out, np.asarray(100 + 3 * signal + own), lmin=5, lmax=40)
    for name, level in [("TT", 1), ("TX", 3), ("XX", 10)]:
        assert np.mean(pulls(found, name, np.full(80, level)) ** 2) < 2.5
        np.testing.assert_allclose(printed[name]["power"], found.power[name], rtol=1e-4)
    saved = sacc.Sacc.load_fits(files[2])
    _, cl, covariance, rows = saved.get_ell_cl("cl_00", "map", "other", True, True)
    np.testing.assert_allclose(cl, found.power["TX"], rtol=1e-4)
    np.testing.assert_allclose(np.diag(covariance), found.error["TX"] ** 2, rtol=1e-3)
    window = saved.get_bandpower_windows(rows).weight.T
    np.testing.assert_allclose(window, found.windows["TX"], atol=1e-6)


def test_two_outputs_of_one_sky_share_no_noise():
    sky = sky_of(np.random.default_rng(6), np.zeros(Z.size), 10, beam_arcmin=100)
    found = ss.spectra(separated(sky), separated(sky, textbook=True))
    assert np.mean(pulls(found, "TT'", [0]) ** 2) < 2
    assert np.all(found.noise["TT'"][2:] > 3 * found.error["TT'"][2:])


def test_the_null_spectrum_shows_a_miscalibrated_split():
    rng = np.random.default_rng(7)
    signal, noise = hp.alm2map(draw(rng, np.ones(64)), NSIDE), rng.normal(size=(2, 2, Z.size))
    for gain, low, high in [(1, 0.4, 2), (1.02, 20, np.inf)]:
        splits = noise + np.outer([1, gain], signal)
        keys = {"unit": "uK_CMB", "beam_arcmin": 1}
        channels = [
            ss.Channel(one.mean(0), splits=list(one), freq_ghz=nu, **keys)
            for one, nu in zip(splits, (90, 150), strict=True)
        ]
        found = ss.spectra(separated(ss.Sky(channels)))
        assert low < np.mean((found.null["TT"] / found.null_error["TT"]) ** 2) < high


def fit_of(signal, noise, modes):
    """Of single multipoles from 2 to 39 on an even sky."""
    sampling = Sampling(np.diag(2 / modes)[None], np.ones((1, 1, 3, 3)), np.ones((2, 2), int))
    windows = np.eye(40)[None, 2:]
    evidence = Evidence(np.arange(2, 41), signal[None], noise, windows, np.ones(1), sampling, 38)
    return Likelihood(evidence, np.array(theory(39))).summary()


def test_the_likelihood_of_few_modes_is_the_exact_one():
    ell = np.arange(2, 40)
    tensor, lensing = (cl[2:] for cl in theory(39))
    modes = 2.0 * ell + 1
    signal, noise = np.zeros((2, len(ell), 2, 2))
    signal[:, 0, 0] = (0.01 * tensor + lensing) * np.random.default_rng(8).chisquare(modes) / modes
    noise[:, 0, 0] = noise[:, 1, 1] = 1e-14
    fit = fit_of(signal, noise, modes)
    r, ours = (np.array(fit["likelihood"][key]) for key in ("r", "log"))
    model = r[:, None, None] * tensor + np.linspace(0.01, 3, 600)[:, None] * lensing
    exact = stats.gamma.logpdf(signal[:, 0, 0], modes / 2, scale=2 * model / modes).sum(-1).max(-1)
    near = ours > -6
    np.testing.assert_allclose(ours[near], (exact - exact.max())[near], atol=0.1)
    assert np.abs(ours + ((r - fit["r"]) / fit["sigma_r"]) ** 2 / 2)[near].max() > 1


def test_spectra_that_are_not_the_cmb_give_no_r():
    modes, (signal, noise) = np.full(38, 1e4), np.zeros((2, 38, 2, 2))
    signal[:, 0, 0] = theory(39)[1][2:] * (1 + np.arange(38) % 2)
    noise[:, 0, 0] = noise[:, 1, 1] = 1e-8
    with pytest.raises(ss.InputError, match="do not fit"):
        fit_of(signal, noise, modes)


def test_r_is_found_behind_a_residual_that_outshines_it(skysift, tmp_path):
    rng, r, ghz = np.random.default_rng(9), 0.02, (30, 45, 90, 150, 220, 340)
    tensor, lensing = theory(95)

    def stokes(b):
        alm = draw(rng, b * hp.gauss_beam(120 * ARCMIN, 95) ** 2 * (ELL > 1) * (ELL < 70))
        return np.array(hp.alm2map_spin([0 * alm, alm], NSIDE, 2, 95))

    cmb, red = stokes(r * tensor + lensing), (ELL.clip(2) / 80) ** -2.5
    flat = np.zeros(Z.size)
    probe = sky_of(rng, flat + 1, 1, 1, ghz=ghz, beam_arcmin=120)._native
    names = ["dust:beta=1.6", "sync:beta=-2.9", "dust_dbeta:beta=1.6"]
    spectra = np.array([probe.response(name) for name in names])
    spectra /= np.abs(spectra[[0, 1, 2], [3, 2, 3]])[:, None]
    parts = np.array([stokes(level * red) for level in (3e-5, 1e-6, 5e-7)])
    keys = {"ghz": ghz, "beam_arcmin": 120, "pixel_window": False}
    sky = sky_of(rng, lambda nu: cmb + parts.T.dot(spectra[:, ghz.index(nu)]).T, 0.002, **keys)
    simple = sky_of(rng, lambda nu: parts[:2].T.dot(spectra[:2, ghz.index(nu)]).T, 0.002, **keys)
    # These weights know nothing of the third component.
    out = separated(sky, field="B", textbook=True, covariance_from=simple)
    out.save(tmp_path / "b.fits")
    fit = json.loads(skysift("spectra", tmp_path / "b.fits", "--fit", "r", "--json").stdout)
    assert fit["r"] == pytest.approx(r, abs=3 * fit["sigma_r"]) and fit["sigma_r"] < 0.4 * r
    assert fit["a_lens"] == pytest.approx(1, abs=3 * fit["sigma_a_lens"])
    hp.write_cl(tmp_path / "twice.fits", np.outer([1, 1, 2, 1], tensor))
    done = skysift(
        "spectra", tmp_path / "b.fits", "--fit=r", "--json", "--tensor", tmp_path / "twice.fits"
    )
    assert json.loads(done.stdout)["r"] == pytest.approx(fit["r"] / 2, rel=0.01)
    centres = np.array(fit["ell"]).astype(int)
    assert np.median(fit["residual"] / (r * tensor[centres])) > 1


def test_a_residual_that_the_template_misses_shows_by_its_brightness():
    rng, pixels = np.random.default_rng(14), Pixels((12 * 64**2,))
    level = np.exp(4 * hp.pix2vec(64, np.arange(pixels.shape[0]))[0])
    tensor, lensing = theory(191)
    red = (np.arange(192).clip(2) / 80) ** -1.5 * (lensing > 0)
    b = hp.alm2map(draw(rng, 0.01 * tensor + lensing), 64)
    b += np.sqrt(level) * hp.alm2map(draw(rng, 2e-7 * red), 64)
    ones, noises = np.ones(b.size), 0.03 * rng.normal(size=(2, 2, 1, b.size))
    source = Source("", pixels, "B", list(b + noises[0]), ones, has_pixel_window=False)
    source.variance, source.residuals = ones, list(noises[1])
    source.findings = {"residual": {"lmax": 191}}
    coupling, bins, _ = layout_of([source], ones, (20, 110, 10))
    measured = measure(source, None, coupling, bins)
    with pytest.raises(ss.InputError, match="do not fit"):
        fit_r(source, coupling, bins, measured, None)
    source.brightness = level
    fit = fit_r(source, coupling, bins, measured, None)
    assert fit["r"] == pytest.approx(0.01, abs=2 * fit["sigma_r"]) and fit["sigma_r"] < 0.005


def test_refusals_say_what_is_needed(skysift, tmp_path):
    rng, zero = np.random.default_rng(10), np.zeros(Z.size)
    separated(sky_of(rng, zero, 1, 1, beam_arcmin=100)).save(tmp_path / "whole.fits")
    done = skysift("spectra", tmp_path / "whole.fits", "-o", tmp_path / "b.sacc", status=2)
    assert "whole.fits has no splits" in done.stderr and not (tmp_path / "b.sacc").exists()
    out = separated(sky_of(rng, zero, 1, mask=1.0 * (Z > 0.9), beam_arcmin=100))
    two = separated(sky_of(rng, np.array([zero, zero]), 1, beam_arcmin=100), field="B")
    for given, keys, words in [
        (out, {"bin_width": 2}, "need bins of"),
        (out, {"lmax": 20}, "no bin fits"),
        (out, {"lmax": 200}, "up to 95"),
        (out, {"lmin": 0}, "lmin must be"),
        (out, {"fit": "r"}, "--field B"),
        (out, {"other": np.zeros(48)}, "other: expected a map of shape"),
        (out, {"mask": 1.0 * (Z < 0)}, "leave no pixel"),
        (two, {"fit": "r"}, "three channels"),
        (two, {"fit": "r", "tensor": [0, 0, -1]}, "tensor: expected C_ell from"),
        (two, {"fit": "r", "tensor": np.ones(200)}, "tensor: expected C_ell in uK"),
        (two, {"fit": "r", "tensor": tmp_path / "whole.fits"}, "tensor: "),
        (two, {"fit": "r", "tensor": __file__}, "not a FITS table"),
    ]:
        with pytest.raises(ss.InputError, match=words):
            ss.spectra(given, **keys)
