"""`skysift report`."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser

import h5py
import healpy as hp
import numpy as np
import pytest

import skysift as ss
from skysift.geometry import Geometry
from skysift.report.maps import limit_of
from skysift.report.projection import close_view, to_image

PNG = b"\x89PNG"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.figures, self.text = set(), {}, ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            found = dict(attributes)
            self.figures[found["alt"]] = base64.b64decode(found["src"].split(";base64,")[1])

    def handle_data(self, data):
        self.text += data

    def kept(self):
        return float(re.search(r"is kept is (\S+) in the median band", self.text)[1])


@pytest.fixture
def sphere(tmp_path):
    (tmp_path / "sim.toml").write_text('nside = 16\ninstrument = "wmap"\nbeam_arcmin = 400\n')
    ss.files.simulate(tmp_path / "sim.toml", tmp_path / "sky")
    return tmp_path / "sky" / "sky.toml"


def test_a_cleaned_set_with_truth(skysift, tmp_path):
    (tmp_path / "sim.toml").write_text('count = 4\nsize = 32\npixel_arcmin = 2\ninstrument = "act"')
    patches, model, out = (tmp_path / name for name in ("set.h5", "m.h5", "<script>&.h5"))
    ss.files.simulate(tmp_path / "sim.toml", patches)
    ss.files.train(patches, model, steps=5, width=4, depth=1)
    ss.files.clean(patches, out, model=model)
    skysift(
        "report", out, "-o", tmp_path / "r.html", "--truth", patches, "--png", tmp_path / "r.png"
    )
    page = Page(tmp_path / "r.html")
    assert list(page.figures) == [
        "Maps",
        "Input",
        "Weights by band",
        "The guard",
        "Spectra",
        "Injection test",
        "Spectra against the truth",
        "Each patch's error",
        "Training",
    ]
    assert all(png.startswith(PNG) for png in page.figures.values())
    assert page.figures["Maps"] == (tmp_path / "r.png").read_bytes()
    assert page.kept() == pytest.approx(1, abs=1e-3)
    assert "<script>&.h5" in page.text
    assert not page.tags & {"script", "link", "a", "iframe"}


def test_a_sphere_whose_names_are_markup(sphere, tmp_path):
    name = "<b>$x^$</b>"
    sphere.write_text(re.sub('name = ".*"', f'name = "{name}"', sphere.read_text()))
    ss.files.ilc(sphere, tmp_path / "out.fits")
    ss.files.report(tmp_path / "out.fits", tmp_path / "r.html", sphere.parent / "truth_cmb.fits")
    page = Page(tmp_path / "r.html")
    assert name in page.text and "b" not in page.tags
    assert "Spectra against the truth" in page.figures
    assert page.kept() == pytest.approx(1, abs=0.01)


def test_failed_patches_are_left_out(skysift, tmp_path):
    (tmp_path / "sim.toml").write_text('count = 3\nsize = 32\npixel_arcmin = 2\ninstrument = "act"')
    patches, out = tmp_path / "set.h5", tmp_path / "out.h5"
    ss.files.simulate(tmp_path / "sim.toml", patches)
    with h5py.File(patches, "r+") as file:
        file["maps"][0] = np.nan
    skysift("ilc", patches, "-o", out, status=2)
    ss.files.report(out, tmp_path / "r.html", patches)
    page = Page(tmp_path / "r.html")
    assert "1 of 3 patches failed" in page.text and page.kept() == pytest.approx(1, abs=1e-3)


def test_a_cut_sky_with_splits_is_judged_inside_its_mask(refsky, tmp_path):
    subprocess.run([sys.executable, refsky / "surveys.py", "so-sat", tmp_path], check=True)
    ss.files.ilc(tmp_path / "sky.toml", tmp_path / "out.fits", field="B")
    ss.files.report(tmp_path / "out.fits", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert {"Noise", "Bandpowers and null test", "The likelihood of r"} < set(page.figures)
    assert {"Close views", "Maps of the weights"} < set(page.figures)
    assert page.kept() == pytest.approx(1, abs=0.02) and "mark" not in page.tags


def test_a_noisy_map_and_a_miscalibrated_split_are_flagged(tmp_path):
    rng, text = np.random.default_rng(0), ""
    signal = rng.normal(size=12 * 16**2)
    for name, ghz, rms in [("a", 90, 0.1), ("b", 150, 1)]:
        halves = np.outer([0.7, 1.3], signal) + rms * rng.normal(size=(2, signal.size))
        for k, values in enumerate([*halves, halves.mean(0)]):
            hp.write_map(tmp_path / f"{name}{k}.fits", values, dtype="f4", column_units="uK_CMB")
        text += f'[[channel]]\nfile = "{name}2.fits"\nsplits = ["{name}0.fits", "{name}1.fits"]\n'
        text += f"freq_ghz = {ghz}\nbeam_arcmin = 10\n"
    (tmp_path / "sky.toml").write_text(text)
    (tmp_path / "other.toml").write_text(
        text.replace('"a', '"c').replace('"b', '"a').replace('"c', '"b')
    )
    ss.files.ilc(
        tmp_path / "sky.toml",
        tmp_path / "out.fits",
        domain="global",
        covariance_from=tmp_path / "other.toml",
    )
    ss.files.report(tmp_path / "out.fits", tmp_path / "r.html")
    flagged = re.findall("<dt>([^<]*)</dt><dd><mark>", (tmp_path / "r.html").read_text())
    assert flagged == ["Power", "Noise power", "Null spectrum"]


@pytest.mark.parametrize("domain", ["needlet", "regions"])
def test_the_maps_of_the_weights_follow_the_noise(domain):
    rng, north = np.random.default_rng(1), hp.pix2vec(32, np.arange(12 * 32**2))[2] > 0
    channels = [
        ss.Channel(
            rng.normal(size=north.size) * np.where(deep, 1, 3),
            freq_ghz=ghz,
            beam_arcmin=10,
            unit="uK_CMB",
        )
        for ghz, deep in [(90, north), (150, ~north)]
    ]
    out = ss.ilc(ss.Sky(channels, regions=1.0 * north), domain=domain)
    band = 0 if domain == "regions" else len(out.findings["bands"]) - 2
    first, second = ss._core.weight_maps(out.weights._record, band, out._geometry.grid)
    np.testing.assert_allclose(first + second, 1, atol=1e-5)
    assert np.median(first[north]) == pytest.approx(0.9, abs=0.05)
    assert np.median(first[~north]) == pytest.approx(0.1, abs=0.05)


def test_what_is_outside_the_mask_does_not_set_the_colours():
    values = np.float32(np.tile([-1, 1, -1000, 1000], 100))
    assert limit_of(values, np.float32(abs(values) < 2)) == 1
    assert limit_of(values, None) == 1000


def test_a_changed_input_is_not_passed_off_as_tested(sphere, tmp_path):
    ss.files.ilc(sphere, tmp_path / "out.fits", domain="global")
    for path in sphere.parent.glob("channel*.fits"):
        hp.write_map(path, 2 * hp.read_map(path), overwrite=True, column_units="uK_CMB")
    ss.files.report(tmp_path / "out.fits", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "Injection test" not in page.figures and "gave another map" in page.text


def test_refusals_write_nothing(skysift, sphere, tmp_path):
    ss.files.ilc(sphere, tmp_path / "out.fits", domain="global")
    before = sphere.read_bytes()
    with pytest.raises(ss.InputError):
        ss.files.report(tmp_path / "out.fits", sphere)
    assert sphere.read_bytes() == before
    done = skysift("report", sphere.parent / "channel1.fits", "-o", tmp_path / "r.html", status=2)
    assert "expected an output" in done.stderr
    ss.ilc(ss.Sky.from_toml(sphere), domain="global").save(tmp_path / "saved.fits")
    with pytest.raises(ss.InputError, match="saved from memory"):
        ss.files.report(tmp_path / "saved.fits", tmp_path / "r.html")
    with pytest.raises(ss.InputError, match="use --png"):
        ss.files.report(tmp_path / "out.fits", tmp_path / "r.png")
    assert not list(tmp_path.glob("r.*"))


def test_the_sphere_is_drawn_with_north_up_and_east_left():
    _, y, z = np.float32(hp.pix2vec(8, np.arange(12 * 8**2)))
    geometry = Geometry.of(z, False, None)
    assert to_image(geometry, z)[-20, 300] > 0.9
    assert to_image(geometry, y)[150, 150] > 0.9
    centre = hp.ang2pix(8, np.pi / 2, 0)
    assert close_view(geometry, z, centre)[-1, 144] > 0.9
    assert close_view(geometry, y, centre)[144, 0] > 0.9
