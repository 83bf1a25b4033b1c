"""The simulator against CAMB, PySM, healpy and published levels."""

import json

import h5py
import healpy as hp
import numpy as np
import pytest

ARCMIN = np.pi / 10800
CIB = {"beta": 1.87, "temperature": 9.6, "channel_scatter": 0}


def toml(settings, prefix=""):
    """A dict is a table, and a list of dicts an array of tables."""
    lines, tables = [], []
    for key, value in settings.items():
        name = prefix + key
        if isinstance(value, dict):
            tables.append(f"[{name}]\n" + toml(value, name + "."))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            tables += [f"[[{name}]]\n" + toml(table, name + ".") for table in value]
        else:
            lines.append(f"{key} = {json.dumps(value, default=str)}")
    return "\n".join(lines + tables) + "\n"


def channels(*frequencies, **shared):
    return [{"freq_ghz": ghz, **shared} for ghz in frequencies]


def x_of(ghz):
    return 0.0479924 * np.asarray(ghz) / 2.7255


def rj_per_cmb(ghz):
    return (x_of(ghz) / 2 / np.sinh(x_of(ghz) / 2)) ** 2


def y_response(ghz):
    return 2.7255e6 * (x_of(ghz) / np.tanh(x_of(ghz) / 2) - 4)


def power(maps, pixel_arcmin, low, high, model, others=None):
    """The mean D_ell of tapered patches between two multipoles, over a model of it."""
    side = maps.shape[-1]
    taper = np.outer(np.hanning(side), np.hanning(side))
    k = 2 * np.pi * np.fft.fftfreq(side, pixel_arcmin * ARCMIN)
    ell = np.hypot(k[:, None], k)
    used = (ell > low) & (ell < high)
    a, b = (
        np.fft.fft2((m - m.mean((1, 2), keepdims=True)) * taper)[:, used]
        for m in (maps, maps if others is None else others)
    )
    c_ell = (a * b.conj()).real.mean(0) * (pixel_arcmin * ARCMIN) ** 2 / np.sum(taper**2)
    return np.mean(c_ell * ell[used] ** 2 / (2 * np.pi) / model(ell[used]))


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.fixture
def simulate(skysift, tmp_path):
    """Returns a patch set's arrays, a sky's folder, or the message of a refusal."""

    def run(*options, status=0, **settings):
        sphere = "nside" in settings
        defaults = {} if sphere else {"size": 64, "pixel_arcmin": 1}
        (tmp_path / "sim.toml").write_text(toml(defaults | settings))
        out = tmp_path / ("sky" if sphere else "set.h5")
        done = skysift("simulate", tmp_path / "sim.toml", "-o", out, *options, status=status)
        if status != 0:
            assert not out.exists()
            return done.stderr
        if sphere:
            return out
        with h5py.File(out) as file:
            return {name: file[name][()] for name in ("maps", "cmb", "y", "q", "u") if name in file}

    return run


# D_ell at ell = 3000 and 150 GHz, in uK^2, as ACT DR6 fits them; then the slope of D_ell.
@pytest.mark.parametrize(
    ("name", "table", "level", "slope"),
    [
        ("ksz", {"power": 1.5}, 1.5, 0),
        ("tsz", {"power": 3.35}, 3.35, 0),
        ("cib", CIB | {"power": 3.7, "shot_power": 0}, 3.7, 0.8),
        ("cib", CIB | {"power": 0, "shot_power": 7.65}, 7.65, 2),
        ("radio", {"power": 2.9, "flux_cut_mjy": 15}, 2.9, 2),
    ],
)
def test_extragalactic_power(simulate, name, table, level, slope):
    made = simulate(count=160, channel=channels(150), components=[name], **{name: table})
    found = power(made["maps"][:, 0], 1, 2400, 3600, lambda ell: level * (ell / 3000) ** slope)
    assert found == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("name", "ghz", "field", "table", "level"),
    [
        ("dust", 353, "T", {"power": 1e4}, 1e4),
        ("dust", 353, "E", {"power_ee": 315}, 315),
        ("dust", 353, "B", {"power_ee": 315, "bb_over_ee": 0.53}, 167),
        ("synchrotron", 30, "B", {"power_ee": 2.3, "bb_over_ee": 0.35}, 0.8),
        ("synchrotron", 30, "E", {"power_ee": 2.3}, 2.3),
        ("synchrotron", 30, "T", {"power": 30}, 30),
        ("freefree", 30, "T", {"power": 20}, 20),
        ("ame", 30, "T", {"power": 30}, 30),
    ],
)
def test_galactic_power(simulate, name, ghz, field, table, level):
    tables = {name: table | {"slope": -2.5}}
    made = simulate(
        count=64, pixel_arcmin=30, field=field, channel=channels(ghz), components=[name], **tables
    )
    for band in [(50, 120), (120, 300)]:
        found = power(made["maps"][:, 0], 30, *band, lambda ell: level * (ell / 80) ** -0.5)
        assert found == pytest.approx(1, abs=0.2)


def test_default_ranges_hold_the_published_levels(simulate, tmp_path):
    simulate(size=8, channel=channels(150))
    with h5py.File(tmp_path / "set.h5") as file:
        ranges = json.loads(file.attrs["settings"])["ranges"]
    published = {"ksz.power": 1.5, "tsz.power": 3.35, "cib.power": 3.7, "cib.shot_power": 7.65}
    published |= {"radio.power": 2.9, "dust.power_ee": 315, "synchrotron.power_ee": 2.3}
    for name, level in published.items():
        assert ranges[name][0] < level < ranges[name][1], name


def test_the_sphere_has_its_sources_beam_and_white_noise(simulate):
    channel = channels(150, beam_arcmin=120, noise_uk_arcmin=0.5)
    cib = CIB | {"power": 3.7, "slope": -1.2, "shot_power": 0}
    sky = simulate(nside=128, channel=channel, components=["cib"], cib=cib)
    found, ell = hp.anafast(hp.read_map(sky / "channel1.fits"), iter=1), np.arange(384)
    clustered = 3.7 * 2 * np.pi / 3000**2 * (np.maximum(ell, 50) / 3000) ** -1.2
    ratio = found / (clustered * hp.gauss_beam(120 * ARCMIN, 383) ** 2 + (0.5 * ARCMIN) ** 2)
    for band in (ratio[50:120], ratio[120:200], ratio[280:]):
        assert band.mean() == pytest.approx(1, abs=0.06)


def test_the_sphere_does_not_depend_on_threads(simulate):
    def maps(threads):
        sky = simulate("--threads", threads, nside=32, field="B", instrument=["wmap", "so_sat"])
        return np.array([hp.read_map(sky / f"channel{i}.fits", field=None) for i in (1, 8)])

    assert maps(1).tobytes() == maps(2).tobytes()


def test_cmb_on_the_sphere_has_the_spectra_of_camb(simulate):
    import camb

    cosmology = {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "tau": 0.0544, "ns": 0.9649}
    parameters = camb.set_params(As=2.1e-9, r=0.1, WantTensors=True, lmax=300, **cosmology)
    parameters.NonLinear = camb.model.NonLinear_none
    expected = camb.get_results(parameters).get_total_cls(256, CMB_unit="muK", raw_cl=True).T
    sky = simulate(nside=128, field="B", channel=channels(100), components=["cmb"], cmb={"r": 0.1})
    found = hp.anafast(hp.read_map(sky / "channel1.fits", field=None), lmax=256, iter=1)
    for row in range(3):
        assert np.mean(found[row, 40:150] / expected[row, 40:150]) == pytest.approx(1, abs=0.06)
    assert found[3, 100:180].sum() == pytest.approx(expected[3, 100:180].sum(), rel=0.1)
    truth = hp.anafast(hp.read_map(sky / "truth_cmb_B.fits"), lmax=256, iter=1)
    assert truth[40:150] == pytest.approx(found[2, 40:150], rel=0.01)


def test_patches_hold_the_b_modes_of_their_q_and_u(simulate):
    made = simulate(count=4, field="B", pixel_arcmin=10, channel=channels(353), components=["dust"])
    k = np.fft.fftfreq(64)
    angle = 2 * np.arctan2(k[:, None], k)
    taper = np.outer(np.hanning(64), np.hanning(64))
    q, u, b = (np.fft.fft2(made[name][:, 0] * taper) for name in ("q", "u", "maps"))
    used = np.hypot(k[:, None], k) > 0.15
    turned = u * np.cos(angle) - q * np.sin(angle)
    assert correlation(turned[:, used].real, b[:, used].real) > 0.97


def test_channels_hold_the_truth_times_its_response(simulate):
    ghz = [93, 145, 280]
    made = simulate(channel=channels(*ghz, beam_arcmin=2), components=["cmb", "ksz", "tsz"])
    expected = made["cmb"][:, None] + y_response(ghz)[:, None, None] * made["y"][:, None]
    np.testing.assert_allclose(made["maps"], expected, atol=2e-3)


def test_noise_has_its_knee_and_the_ratio_of_beams(simulate):
    channel = channels(93, beam_arcmin=2.2, noise_uk_arcmin=6, knee=3000, knee_slope=-2)
    made = simulate(count=32, channel=channel, beam_arcmin=1.4, components=[])

    def model(ell):
        ratio = np.exp(ell**2 * (2.2**2 - 1.4**2) * ARCMIN**2 / (8 * np.log(2)))
        return (6 * ARCMIN) ** 2 * (1 + (ell / 3000) ** -2) * ratio * ell**2 / (2 * np.pi)

    for band in [(1500, 3000), (6000, 9000)]:
        assert power(made["maps"][:, 0], 1, *band, model) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(
    ("field", "knees", "slope"), [("T", (1495, 2725), -3.5), ("B", (700,) * 2, -1.4)]
)
def test_the_bands_of_one_tube_share_their_atmosphere(simulate, field, knees, slope):
    """so_noise_models 3.1 correlates the 1/f parts of 93 and 145 GHz by 0.9, and neither with 225."""
    made = simulate(
        count=32, instrument="so_lat", field=field, beam_arcmin=7.4, pixel_arcmin=4, components=[]
    )
    maps, band = made["maps"], (600, 800)

    def found(i, j):
        cross, a, b = (
            power(maps[:, m], 4, *band, np.ones_like, maps[:, n])
            for m, n in [(i, j), (i, i), (j, j)]
        )
        return cross / np.sqrt(a * b)

    red = (700 / np.array(knees)) ** slope
    assert found(2, 3) == pytest.approx(0.9 * np.sqrt(np.prod(red / (1 + red))), abs=0.06)
    assert found(3, 4) == pytest.approx(0, abs=0.1)


def test_gain_errors_have_their_rms(simulate):
    made = simulate(count=400, size=8, gain_error=0.01, channel=channels(93), components=["cmb"])
    gains = made["maps"][:, 0].std((1, 2)) / made["cmb"].std((1, 2))
    assert gains.std() == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize(("correlated", "low", "high"), [(False, -0.03, 0.03), (True, 0.06, 0.5)])
def test_foregrounds_trace_haloes_only_when_asked(simulate, correlated, low, high):
    made = simulate(
        count=64, channel=channels(280), components=["tsz", "cib"], correlated=correlated
    )
    y = made["y"].astype(float)
    cib = made["maps"][:, 0] - y_response(280) * y
    cross, *autos = (
        power(a, 1, 2000, 6000, np.ones_like, b) for a, b in [(y, cib), (y, y), (cib, cib)]
    )
    assert low < cross / np.sqrt(np.prod(autos)) < high


@pytest.mark.parametrize("field", ["T", "B"])
def test_skies_depend_on_the_seed_but_not_on_threads(simulate, field):
    settings = {"count": 5, "field": field, "instrument": "act", "noise": {"contrast": 0.2}}
    one, two = (simulate("--threads", n, **settings)["maps"] for n in (1, 2))
    assert np.isfinite(one).all()
    assert one.tobytes() == two.tobytes()
    assert not np.array_equal(one, simulate(seed=1, **settings)["maps"])


@pytest.mark.parametrize(
    ("name", "model", "ghz", "maps"),
    [
        ("dust", "d1", 353, {"beta": "d1_beta.fits", "temperature": "d1_temperature_K.fits"}),
        ("synchrotron", "s1", 30, {"beta": "s1_beta.fits"}),
    ],
)
def test_templates_scale_as_in_pysm(simulate, data, name, model, ghz, maps):
    folder = data / "pysm/templates_n64"
    template = {"file": folder / f"{model}_iqu_{ghz}GHz_uK_RJ.fits", "freq_ghz": ghz}
    template |= {"unit": "uK_RJ", "small_scales": False} | {k: folder / v for k, v in maps.items()}
    table = {"template": [template]} | ({"curvature": 0} if name == "synchrotron" else {})
    sky = simulate(
        nside=64, field="B", channel=channels(30, 100, 353), components=[name], **{name: table}
    )
    for i, nu in enumerate([30, 100, 353], start=1):
        pysm = hp.read_map(data / f"pysm/benchmarks_n64/{model}_{nu}GHz_uK_RJ_n64.fits", field=None)
        found = hp.read_map(sky / f"channel{i}.fits", field=None) * rj_per_cmb(nu)
        np.testing.assert_allclose(found, pysm, rtol=1e-4)


def test_small_scales_continue_a_template(simulate, data):
    def small_scale_power(small_scales):
        file = data / "pysm/templates_n64/d1_iqu_353GHz_uK_RJ.fits"
        template = {"file": file, "freq_ghz": 353, "unit": "uK_RJ", "small_scales": small_scales}
        made = simulate(
            count=32,
            pixel_arcmin=15,
            channel=channels(353),
            components=["dust"],
            region={"latitude": [50, 90]},
            dust={"slope": -2.5, "template": [template]},
        )["maps"][:, 0]
        bands = [(45, 80), (300, 600)]
        low, high = (power(made, 15, *band, lambda ell: ell**-0.5) for band in bands)
        return high / low

    assert small_scale_power(False) < 0.02
    assert 0.4 < small_scale_power(True) < 2.5


def test_templates_of_one_layer_share_their_small_scales(simulate, data):
    file = data / "pysm/templates_n64/d1_iqu_353GHz_uK_RJ.fits"

    def dust(*layers):
        template = {"file": file, "freq_ghz": 353, "unit": "uK_RJ"}
        table = {"template": [template | {"layer": layer} for layer in layers]}
        made = simulate(pixel_arcmin=5, channel=channels(353), components=["dust"], dust=table)
        return np.diff(made["maps"])

    assert correlation(dust(1), dust(1, 1)) > 0.9999
    assert correlation(dust(1), dust(1, 2)) < 0.9


def test_dust_is_integrated_across_a_bandpass(simulate, data):
    table = data / "instruments/bandpasses/planck"
    file = next(table.glob("*353*"))
    dust = {"beta": 1.5, "temperature": 20, "beta_scatter": 0, "temperature_scatter": 0}
    made = simulate(
        channel=[{"freq_ghz": 353}, {"bandpass": file, "instrument": "planck"}],
        components=["dust"],
        dust=dust,
    )
    ghz, passed = np.loadtxt(file, usecols=(0, 1), unpack=True)
    ghz, passed = ghz[ghz < 2000], passed[ghz < 2000]

    def ratio(nu, mean):
        return mean(nu**4.5 / np.expm1(0.0479924 * nu / 20)) / mean(nu**2 * rj_per_cmb(nu))

    expected = ratio(ghz, lambda f: np.trapezoid(f * passed, ghz)) / ratio(353, float)
    assert made["maps"][0, 1].std() / made["maps"][0, 0].std() == pytest.approx(expected, rel=1e-3)


def test_cut_patches_keep_e_apart_from_b_and_take_signal_from_elsewhere(simulate, tmp_path):
    np.random.seed(0)
    ell = np.arange(128.0)
    band = np.exp(-(((ell - 70) / 20) ** 2))
    cmb, foreground = (hp.synfast([band, band, 0 * band, 0 * band], 128, new=True) for _ in "ab")
    for name, maps in {"cmb": cmb, "sky": cmb + foreground}.items():
        hp.write_map(tmp_path / f"{name}.fits", maps, column_units="uK_CMB", coord="C")
    settings = {
        "count": 8,
        "pixel_arcmin": 25,
        "channel": channels(100, file="sky.fits"),
        "signal": {"cmb": "cmb.fits", "in_channels": True},
    }
    e, b = (simulate(field=field, **settings)["maps"][..., 16:48, 16:48] for field in "EB")
    assert b.std() < 0.1 * e.std()
    made = simulate(**settings)
    left = made["maps"][:, 0] - made["cmb"]
    assert left.std() == pytest.approx(foreground[0].std(), rel=0.1)
    assert abs(correlation(left, made["cmb"])) < 0.1


def test_patches_come_from_their_region(simulate, tmp_path):
    longitude, latitude = hp.pix2ang(32, np.arange(12 * 32**2), lonlat=True)
    for name, values in {"l": longitude, "b": abs(latitude)}.items():
        hp.write_map(tmp_path / f"{name}.fits", values, column_units="uK_CMB", coord="G")
    made = simulate(
        count=50,
        size=8,
        components=[],
        channel=[{"freq_ghz": 100, "file": f"{name}.fits"} for name in "lb"],
        region={"latitude": [25, 50], "quadrants": [2]},
    )
    longitude, latitude = made["maps"].mean((2, 3)).T
    assert 89 < longitude.min() < 105 and 165 < longitude.max() < 181
    assert 24 < latitude.min() < 30 and 45 < latitude.max() < 51


def test_noise_follows_the_hits(simulate, tmp_path):
    height = hp.pix2vec(32, np.arange(12 * 32**2))[2]
    hp.write_map(tmp_path / "hits.fits", np.select([height > 0, height > -0.5], [4.0, 1.0]))
    channel = channels(100, noise_uk_arcmin=10)
    sky = simulate(nside=32, hits="hits.fits", channel=channel, components=[])
    noise = hp.read_map(sky / "channel1.fits")
    deep, shallow = noise[height > 0.1], noise[(height < -0.1) & (height > -0.4)]
    assert shallow.std() / deep.std() == pytest.approx(2, rel=0.1)
    assert (noise[height < -0.55] == hp.UNSEEN).all()


def test_a_simulated_sky_is_ready_for_the_ilc(simulate, skysift, tmp_path):
    np.savetxt(tmp_path / "band.txt", [[200, 0.2], [210, 1], [230, 1], [250, 0.1]])
    np.savetxt(tmp_path / "beam.txt", list(enumerate(hp.gauss_beam(200 * ARCMIN, 200))))
    channel = [
        *channels(60, 100, beam_arcmin=250),
        {"bandpass": "band.txt", "bandpass_weighting": "intensity", "beam": "beam.txt"},
    ]
    sky = simulate(nside=32, channel=channel, beam_arcmin=300, components=["cmb", "dust"])
    skysift("ilc", sky / "sky.toml", "-o", sky / "ilc.fits")
    assert correlation(*(hp.read_map(sky / f"{n}.fits") for n in ("ilc", "truth_cmb"))) > 0.98


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"channel": []}, "1 to 64 channels"),
        ({"dust": {"colour": 1}}, "unknown key 'colour'"),
        ({"dust": {"beta": [2, 1]}}, "rising"),
        ({"components": ["zodiacal"]}, "unknown component"),
        ({"instrument": "cobe"}, "unknown instrument"),
        ({"size": 100000}, "outside 8 to"),
        ({"nside": 65536}, "outside 4 to"),
        ({"lmax": -1}, "2 or more"),
        ({"count": 0}, "1 or more"),
        ({"region": {"quadrants": [5]}}, "quadrants"),
        ({"channel": channels(93, noise_uk_arcmin=-1)}, "noise"),
        ({"channel": channels(93, file="absent.fits")}, "absent.fits"),
        ({"channel": channels(93, beam_arcmin=30, noise_uk_arcmin=1), "beam_arcmin": 1}, "wider"),
    ],
)
def test_bad_input_is_refused(simulate, settings, message):
    assert message in simulate(status=2, **{"channel": channels(93)} | settings)


@pytest.mark.parametrize("knee", [0, 20])
def test_splits_have_independent_noise_and_leave_the_map_as_it_was(simulate, knee):
    def read(folder, name):
        return hp.read_map(folder / f"channel1{name}.fits", (0, 1, 2), dtype=float)

    keys = {
        "nside": 32,
        "field": "B",
        "channel": channels(150, noise_uk_arcmin=500, knee=knee, knee_slope=-1),
    }
    keys["components"] = ["cmb", "dust"]
    sky = read(simulate(**keys, noise={"scale": 0}), "")
    whole = read(simulate(**keys, noise={"contrast": 0.5}), "")
    folder = simulate(**keys, noise={"contrast": 0.5}, splits=3)
    assert np.array_equal(read(folder, ""), whole)
    splits = np.array([read(folder, f"_split{k}") for k in range(3)])
    np.testing.assert_allclose(splits.mean(0), whole, atol=1e-5 * abs(whole).max())
    depth = np.sqrt(hp.read_map(folder / "hits.fits"))
    for stokes in range(3):
        covariance = np.cov((splits - sky)[:, stokes] * depth) / np.var(
            (whole - sky)[stokes] * depth
        )
        np.testing.assert_allclose(covariance, 3 * np.eye(3), atol=0.2)
    assert "splits = [" in (folder / "sky.toml").read_text()


def test_splits_need_a_sphere_and_two_of_them(simulate):
    assert "splits needs nside" in simulate(status=2, instrument="act", splits=2)
    assert "outside 2 to 16" in simulate(status=2, nside=4, instrument="act", splits=1)


@pytest.mark.parametrize(
    "titles",
    ["L TT TE EE BB PP", "L TT EE BB TE PP TP EP", "1:l 2:TT 3:EE 4:TE 5:BB 6:phiphi 7:TPhi"],
)
def test_cmb_spectra_are_read_by_their_titles(simulate, tmp_path, titles):
    levels = {"TT": 1000, "EE": 40, "BB": 0.1, "TE": 30}

    def made(titles, scale=1, status=0):
        names = [title.split(":")[-1] for title in titles.split()[1:]]
        rows = [[ell, *(scale * levels.get(name, 5) for name in names)] for ell in (2, 3000)]
        np.savetxt(tmp_path / "cl.dat", rows, header=titles)
        keys = {"field": "B", "channel": channels(150), "components": ["cmb"], "size": 16}
        return simulate(status=status, cmb={"spectra": "cl.dat"}, **keys)

    assert "expected D_ell in uK^2" in made(titles, 1e-13, status=2)
    assert np.array_equal(made(titles)["q"], made("L TT EE BB TE")["q"])
