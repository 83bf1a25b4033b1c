"""Stacks of objects whose profiles are known."""

import json

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from skies import GHZ, Car, Flat, Healpix, dust, tsz

import skysift as ss
from skysift.stacks.catalogue import positions_of


def objects_on(grid, sigma, side=3):
    """Positions on a lattice, and a map with a Gaussian of height 1 at each. Angles are degrees."""
    steps = 9.3 * sigma * (np.arange(side) - (side - 1) / 2)
    places = np.array([(lon % 360, lat) for lon in steps + sigma for lat in steps])
    lon, lat = np.radians([grid.longitude, grid.latitude])
    total = 0
    for lon0, lat0 in np.radians(places):
        cosine = np.sin(lat) * np.sin(lat0) + np.cos(lat) * np.cos(lat0) * np.cos(lon - lon0)
        total += np.exp(-((np.degrees(np.arccos(cosine.clip(max=1))) / sigma) ** 2) / 2)
    return places, total


def mean_gaussian(low, high):
    """Between two radii, in sigmas."""
    return 2 * (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / (high**2 - low**2)


@pytest.mark.parametrize(
    ("grid", "sigma"),
    [(Healpix(64), 3), (Car(1), 3), (Flat(128, 1), 0.06)],
    ids=["hp", "car", "flat"],
)
def test_profiles_of_gaussians(lab, grid, sigma):
    places, peaks = objects_on(grid, sigma)
    on_healpix = isinstance(grid, Healpix)
    grid.write(lab.folder / "map.fits", 5 + peaks, **({"coord": "G"} if on_healpix else {}))
    icrs = SkyCoord(*places.T, unit="deg", frame="galactic" if on_healpix else "icrs").icrs
    Table({"RAdeg": icrs.ra.deg, "DEdeg": icrs.dec.deg}).write(lab.folder / "objects.fits")
    call = ("stack", lab.folder / "map.fits", "--catalogue", lab.folder / "objects.fits")
    done = lab.skysift(*call, "--radius-arcmin", 200 * sigma, "--json", "-o", lab.output)
    found = json.loads(done.stdout)
    edges = np.array(found["edges_arcmin"]) / (60 * sigma)
    assert found["used"] == 9
    profile = found["stacks"][0]["profile"]
    np.testing.assert_allclose(profile, mean_gaussian(edges[:-1], edges[1:]), atol=0.02)
    image = fits.getdata(lab.output, "IMAGE0")
    y, x = (np.indices(image.shape) - len(image) // 2) * edges[1]
    inner = np.hypot(y, x) < 4
    # Each sample is the nearest pixel, up to half a ring away, and the steepest slope is 0.61.
    true = np.exp(-(x**2 + y**2) / 2)
    np.testing.assert_allclose(image[inner], true[inner], atol=0.61 * edges[1] / 2)


def test_leakage_is_what_the_weights_make_of_the_cib(lab):
    grid, cib = Flat(128, 1), "cib:beta=1.6,T=12"
    places, peaks = objects_on(grid, 0.04, 4)
    hosts = np.multiply.outer(300 * dust(GHZ, 1.6, 12), peaks)
    maps = hosts + np.multiply.outer(tsz(GHZ), 2e-5 * peaks) + 20 * grid.field(0)
    maps += 3 * np.random.default_rng(0).normal(size=maps.shape)
    sky = ss.Sky.from_toml(lab.sky(grid, maps, gain_error=0))
    steps = ss.scan(sky, {"beta": [0.8, 1.6], "T": [12]})
    coordinates = SkyCoord(*places.T, unit="deg")
    stacks = ss.stack(steps, coordinates, leakage=cib, sky=sky, radius_arcmin=8)
    true = ss.stack([step.weights.apply(hosts) for step in steps], places, radius_arcmin=8)
    assert abs(true[0].profile[0]) > 1e-6
    for found, leaked in zip(stacks.maps, true.maps, strict=True):
        np.testing.assert_allclose(found.leakage.profile, leaked.profile, atol=2e-7)


def test_masked_objects_are_left_out(lab):
    grid = Healpix(32)
    places, peaks = objects_on(grid, 4)
    channels = [
        ss.Channel(peaks + 0.01 * grid.field(k), freq_ghz=ghz, beam_arcmin=0, unit="uK_CMB")
        for k, ghz in enumerate((90, 150))
    ]
    estimate = ss.ilc(ss.Sky(channels, mask=1.0 * (grid.latitude > -20)))
    assert np.array_equal(ss.stack(estimate, places).used, places[:, 1] > -20)
    with pytest.raises(ss.InputError, match="0 of the catalogue's 2 objects"):
        ss.stack(estimate, [(0, -50), (90, -50)])
    with pytest.raises(ss.InputError, match="no coordinate system"):
        ss.stack(estimate, SkyCoord(*places.T, unit="deg"))


@pytest.mark.parametrize(
    "text",
    [
        "15.5 -2.25\n200 45\n",
        "# My clusters\n# name RA Dec\nA1 15.5 -2.25\n\nA2 200 45\n",
        "\ufeffCatalogue of 2019\r\nName;ra (deg);DEC (deg)\r\nA 1;15,5;-2,25\r\n;;\r\nB;200;45\r\n",
        'z,DEJ2000,RAJ2000,note\n0.1,-02:15:00,01:02:00,"a, b"\n0.2,+45:00:00,13:20:00,\n',
    ],
)
def test_catalogues_as_they_are_saved(tmp_path, text):
    (tmp_path / "objects.txt").write_bytes(text.encode())
    *angles, frame = positions_of(tmp_path / "objects.txt", None)
    np.testing.assert_allclose(angles, [[15.5, 200], [-2.25, 45]])
    assert frame == "icrs"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x y z\n1 2 3\n", "name the columns"),
        ("ra dec\n10 20\n20 100\n", "row 2 is at"),
        ("ra,dec\n10,20\n20,north\n", "dec: .*north"),
        ("", "no rows"),
    ],
)
def test_bad_catalogues(tmp_path, text, message):
    (tmp_path / "objects.txt").write_text(text)
    with pytest.raises(ss.InputError, match=f"objects.txt: .*{message}"):
        positions_of(tmp_path / "objects.txt", None)
