"""Python's objects as pickles, and its arguments as quantities, lists and mistakes."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.utils.masked import Masked
from pixell import enmap
from skies import GHZ, Car, Flat, Healpix, dust, foregrounds, gaussian_beam, tsz, write_patches

import skysift as ss

GRID = Healpix(8)
MAPS = (70 * GRID.field(0) + foregrounds(GRID)).astype("f4")


def sky_of(maps=MAPS, sky=None, **keys):
    keys = {"beam_arcmin": 300, "unit": "uK"} | keys
    channels = [ss.Channel(m, **{"freq_ghz": f} | keys) for m, f in zip(maps, GHZ, strict=True)]
    return ss.Sky(channels, **sky or {})


def again(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("kind", ["healpix", "partial", "car", "flat", "mirrored", "array"])
def test_a_pickled_sky_gives_the_same_map(lab, kind):
    grid = {"healpix": GRID, "partial": Healpix(16), "car": Car(6, 20, [[-60, 90], [30, -90]])}
    grid = grid.get(kind, Flat(32))
    maps = np.stack([foregrounds(grid, seed=seed, noise=9) for seed in (1, 5)], axis=1)
    if kind == "mirrored":
        grid.wcs.wcs.cdelt *= [-1, 1]
    if kind == "partial":
        maps[..., (grid.latitude < 10) | ((grid.longitude + 70) % 360 > 150)] = np.nan
        sky = ss.Sky.from_toml(lab.sky(grid, maps, write={"partial": True}), "B")
    elif kind == "healpix":
        top = {"mask": abs(grid.latitude) > 9, "lmax": 14, "needlets": {"peaks": [0, 6, 14]}}
        keys = {"beam": gaussian_beam(300, np.arange(30)), "hits": 91 + grid.latitude}
        sky = sky_of(maps / 1e3, top, unit="mK", beam_arcmin=None, nest=True, **keys)
    elif kind == "array":
        sky = sky_of(maps, beam_arcmin=0, pixel_arcmin=4)
    else:
        sky = sky_of(enmap.ndmap(maps, grid.wcs), beam_arcmin=0)
    options = {"field": "B", "deproject": "dust"}
    estimate = ss.ilc(sky, **options)
    close = {"atol": 1e-4 * np.nanstd(estimate.map)}
    np.testing.assert_allclose(ss.ilc(again(sky), **options).map, estimate.map, **close)
    copy = again(estimate)
    np.testing.assert_array_equal(copy.map, estimate.map)
    assert copy.findings == estimate.findings
    np.testing.assert_allclose(ss.ilc(sky, weights=copy.weights).map, estimate.map, **close)
    estimate.save(lab.folder / "one.fits")
    copy.save(lab.folder / "two.fits")
    assert ss.files.info(lab.folder / "one.fits") == ss.files.info(lab.folder / "two.fits")


def test_channels_patch_sets_and_models_can_be_pickled(tmp_path):
    band = {"bandpass": ([90, 100, 120], [1, 2, 1]), "bandpass_weighting": "rj"}
    channel = ss.Channel(MAPS[2], beam_arcmin=0, unit="uK", **band)
    assert len(set(ss.Sky([channel, again(channel)]).response("y"))) == 1
    patches = ss.PatchSet(write_patches(tmp_path / "set.h5"))
    np.testing.assert_array_equal(again(again(patches)[3]).truth["cmb"], patches[3].truth["cmb"])
    model = ss.Model.load(Path(__file__).parent / "format1" / "model.h5")
    model._cleaner("cpu")
    model.save(tmp_path / "one.h5")
    again(model).save(tmp_path / "two.h5")
    assert (tmp_path / "one.h5").read_bytes() == (tmp_path / "two.h5").read_bytes()


def test_spectra_may_be_lists():
    plain = {"domain": "global", "textbook": True}
    named = ss.ilc(sky_of(), target="y", deproject=["cmb", "dust"], **plain)
    listed = ss.ilc(sky_of(), target=tsz(GHZ), deproject=[[1] * 6, "dust"], **plain)
    np.testing.assert_allclose(listed.map, named.map, atol=1e-4 * named.map.std())
    alone = ss.ilc(sky_of(), deproject=list(dust(GHZ)), **plain)
    assert alone.weights.response(dust(GHZ)) == pytest.approx([0], abs=1e-9)


def test_quantities_are_converted():
    expected = ss.ilc(sky_of(sky={"beam_arcmin": 360}, gain_error=0.02))
    keys = {"beam_arcmin": 5 * u.deg, "gain_error": 2 * u.percent}
    channels = [
        ss.Channel((one * u.uK).to(u.mK), freq_ghz=(ghz * u.GHz).to(u.mm, u.spectral()), **keys)
        for one, ghz in zip(MAPS, GHZ, strict=True)
    ]
    found = ss.ilc(ss.Sky(channels, beam_arcmin=np.radians(6) * u.rad))
    np.testing.assert_allclose(found.map, expected.map, atol=0.01)
    assert ss.evaluate(found, expected.map / 1e6 * u.K)["slope"] == pytest.approx(1, 1e-4)

    keys = {"freq_ghz": 100, "beam_arcmin": 0}
    mixed = ss.Channel([MAPS[0] * u.uK, MAPS[1] / 1e3 * u.mK], unit="uK_RJ", **keys)._native
    np.testing.assert_allclose(mixed.maps.u, MAPS[1], rtol=1e-6)
    holed = ss.Channel(Masked(MAPS[0] * u.uK, MAPS[0] > 0), **keys)._native
    assert np.array_equal(np.isnan(holed.maps.t), MAPS[0] > 0)


def test_depths_and_a_scans_values_may_be_quantities():
    sky = sky_of(sky={"inverse_variance": np.ones(MAPS.shape[1]) / u.uK**2})
    plain = ss.gnilc(sky, depth=[60] * 6).channels[5].map
    converted = ss.gnilc(sky, depth=[1e-3] * 6 * u.mK * u.deg).channels[5].map
    np.testing.assert_allclose(converted, plain, atol=1e-4 * plain.std())
    [step] = ss.scan(sky, {"T": [12000] * u.mK})
    assert list(step.findings["scan"].values()) == [pytest.approx(12)]


def test_kelvins_that_are_called_microkelvins_are_noted(lab):
    for scale, noted in ((1, False), (1e-6, True)):
        done = lab.skysift("info", lab.sky(Healpix(8), scale * MAPS))
        assert ("check that they are not in K" in done.stderr) == noted


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("maps", lambda: sky_of(MAPS * u.K)),
        ("maps", lambda: sky_of(["map.fits"] * 6)),
        ("splits", lambda: sky_of(splits=MAPS[:2] * u.K)),
        ("unit", lambda: sky_of(MAPS * u.m, unit=None)),
        ("freq_ghz", lambda: sky_of(freq_ghz=100 * u.kg)),
        ("freq_ghz", lambda: sky_of(freq_ghz=1e11)),
        ("beam_arcmin", lambda: sky_of(beam_arcmin="wide")),
        ("template", lambda: sky_of(template="no")),
        ("coordinates", lambda: sky_of(coordinates="local")),
        ("lmax", lambda: sky_of(sky={"lmax": 10.5})),
        ("mask", lambda: sky_of(sky={"mask": MAPS[0] * u.K})),
        ("inpaint", lambda: sky_of(sky={"inpaint": [1, 2]})),
        ("beam", lambda: sky_of(beam_arcmin=None, beam=np.ones((30, 4)))),
        ("estimate", lambda: ss.evaluate(MAPS[0], MAPS[0])),
        ("channels", lambda: ss.Sky(MAPS)),
        ("sky", lambda: ss.ilc("sky.toml")),
        ("domain", lambda: ss.ilc(sky_of(), domain=3)),
        ("deproject", lambda: ss.ilc(sky_of(), deproject=3)),
        ("kernel_arcmin", lambda: ss.ilc(sky_of(), textbook=True, kernel_arcmin=[1 * u.s])),
        ("model", lambda: ss.clean(sky_of(), "model.h5")),
    ],
)
def test_an_error_names_its_argument(name, call):
    with pytest.raises(ss.InputError, match=f"^{name}: "):
        call()
