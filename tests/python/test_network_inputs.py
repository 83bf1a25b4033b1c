"""What a network may look at beside the field itself: hits, T beside Q and U, and templates."""

from pathlib import Path

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from skies import dust, read, rms
from test_networks import GHZ, SMALL, changed, load, red_field, scores, write_set

import skysift as library
from skysift.report.study import Study


def without(source, path, *names):
    with h5py.File(changed(source, path), "r+") as file:
        for name in names:
            del file[name]
    return path


def write_uneven_set(path, count, seed):
    """Dust that is worth removing in deep pixels, and not in shallow ones, which lie at random."""
    rng = np.random.default_rng(seed)
    hits = rng.choice([1.0, 30.0], (count, 32, 32))
    cmb = np.array([5 * red_field(rng, (32, 32)) for _ in range(count)])
    clouds = 10 * rng.standard_normal((count, 1, 32, 32)) * dust(GHZ)[:, None, None] / dust(220.0)
    noise = 20 * rng.standard_normal((count, 4, 32, 32)) / np.sqrt(hits[:, None])
    with h5py.File(path, "w") as file:
        file.update(maps=cmb[:, None] + clouds + noise, cmb=cmb, hits=hits)
        file.update(freq_ghz=GHZ, pixel_arcmin=2.0, beam_arcmin=0.0)
    return path


def write_full_set(path, count, seed):
    rng = np.random.default_rng(seed)
    with h5py.File(write_set(path, count, seed, (32, 32), polarized=True), "r+") as file:
        file["t"] = np.hypot(file["q"], file["u"]) + 50 * rng.standard_normal((count, 1, 32, 32))
        file["hits"] = rng.uniform(1, 5, (count, 32, 32))
    return path


def test_hits_make_the_map_cleaner_and_can_be_left_out(skysift, tmp_path):
    model, output = tmp_path / "model.h5", tmp_path / "out.h5"
    skysift("train", write_uneven_set(tmp_path / "train.h5", 200, 1), "-o", model, "--steps", 400)
    test = write_uneven_set(tmp_path / "test.h5", 24, 2)

    def gain(*command):
        skysift(*command, "-o", output)
        return scores(skysift, output, test)["gain"]

    blind = gain("clean", without(test, tmp_path / "blind.h5", "hits"), "--model", model)
    assert gain("clean", test, "--model", model) > 1.01 * blind
    assert blind > gain("ilc", test)


def test_a_network_sees_the_differences_of_t_and_not_t_itself(skysift, tmp_path):
    patches, model = write_full_set(tmp_path / "set.h5", 6, 1), tmp_path / "model.h5"
    skysift("train", patches, "-o", model, *SMALL, "--steps", 20)

    def correction(source):
        skysift("clean", source, "--model", model, "-o", tmp_path / "out.h5")
        return load(tmp_path / "out.h5", "correction")

    plain, extra = correction(patches), 100 * red_field(np.random.default_rng(2), (32, 32))
    other = tmp_path / "other.h5"
    assert rms(correction(changed(patches, other, t=extra)) - plain) < 1e-4 * rms(plain)
    in_one_channel = np.eye(4)[0, :, None, None] * extra
    assert rms(correction(changed(patches, other, t=in_one_channel)) - plain) > 1e-2 * rms(plain)
    assert 1e-2 * rms(plain) < rms(correction(without(patches, other, "t")) - plain) < rms(plain)


def test_on_the_sphere_t_and_hits_reach_the_network_from_files_and_arrays(skysift, tmp_path):
    simulation, sky = tmp_path / "simulation.toml", tmp_path / "sky" / "sky.toml"
    channel = "[[channel]]\nfreq_ghz = {}\nbeam_arcmin = 240\nnoise_uk_arcmin = 3\n"
    channels = "".join(map(channel.format, (30, 90, 150, 280)))
    top = 'nside = 32\nfield = "B"\ntemperature = true\n[noise]\ncontrast = 0.5\n'
    simulation.write_text(top + channels)
    model, output = tmp_path / "model.h5", tmp_path / "out.fits"
    skysift("simulate", simulation, "-o", sky.parent)
    skysift("train", simulation, "-o", model, "--field", "B", *SMALL, "--steps", 10)

    def correction():
        skysift("clean", sky, "--model", model, "-o", output)
        return hp.read_map(output, hdu=2)

    plain = correction()
    loaded = library.Sky.from_toml(sky, "B", temperature=True)
    cleaned = library.clean(loaded, library.Model.load(model))
    assert rms(cleaned.map - read(output)) < 1e-4 * rms(cleaned.map)
    repeated = Study(output, Study.settings_of(output), None).estimates[0]
    assert rms(repeated.extras["correction"] - plain) < 1e-4 * rms(plain)

    def add_to_t(pattern):
        for path in sky.parent.glob(pattern):
            with fits.open(path, mode="update") as file:
                values = file[1].data.field(0)
                values += 30 * np.random.default_rng(0).standard_normal(values.shape)

    add_to_t("channel*.fits")
    assert rms(correction() - plain) < 1e-4 * rms(plain)
    add_to_t("channel2.fits")
    with_other_t = correction()
    assert rms(with_other_t - plain) > 1e-3 * rms(plain)
    sky.write_text(sky.read_text().replace('hits = "hits.fits"', ""))
    assert rms(correction() - with_other_t) > 1e-3 * rms(plain)


def test_simulated_hits_are_the_inverse_of_the_noises_variance(skysift, tmp_path):
    simulation, patches = tmp_path / "simulation.toml", tmp_path / "set.h5"
    channel = "[[channel]]\nfreq_ghz = {}\nnoise_uk_arcmin = 10\n"
    top = "size = 128\npixel_arcmin = 2\ncomponents = []\n[noise]\ncontrast = 0.8\n"
    simulation.write_text(top + channel.format(90) + channel.format(150))
    skysift("simulate", simulation, "-o", patches)
    noise, hits = load(patches, "maps")[0], load(patches, "hits")[0]
    for part in (hits < np.median(hits), hits > np.median(hits)):
        assert rms((noise * np.sqrt(hits))[:, part]) == pytest.approx(10 / 2, rel=0.03)
    assert hits.max() > 10 * hits.min()


def test_a_set_with_no_truth_trains_a_network_for_its_hits(skysift, tmp_path):
    patches, model = write_uneven_set(tmp_path / "set.h5", 8, 1), tmp_path / "model.h5"
    observed = without(patches, tmp_path / "observed.h5", "cmb")
    skysift("train", observed, "-o", model, *SMALL, "--steps", 2)
    with h5py.File(model) as file:
        assert '"hits":true' in file["0"].attrs["header"]


@pytest.mark.parametrize(
    ("change", "says"),
    [({"hits": -3}, "hits must be finite"), ({"t": np.nan}, "q, u or t holds NaN")],
)
def test_bad_hits_or_t_are_refused(skysift, tmp_path, change, says):
    patches = changed(write_full_set(tmp_path / "set.h5", 4, 1), tmp_path / "bad.h5", **change)
    words = ("train", patches, "-o", tmp_path / "model.h5", "--steps", 1)
    assert says in skysift(*words, status=2).stderr


def test_a_polarized_model_of_format_1_still_gives_its_map(skysift, tmp_path):
    stored, output = Path(__file__).with_name("format1") / "polarized", tmp_path / "out.h5"
    frozen = ("--model", stored / "model.h5", "--weights", stored / "weights.h5")
    skysift("clean", write_full_set(tmp_path / "set.h5", 1, 11), *frozen, "-o", output)
    assert load(output) == pytest.approx(np.load(stored / "map.npy"), abs=2e-3)


def test_hits_that_are_given_as_an_array_act_as_a_sets_do(tmp_path):
    path = write_uneven_set(tmp_path / "set.h5", 4, 1)
    patches = library.PatchSet(path)
    model = library.train(patches, width=4, depth=2, steps=10)
    keys = {"beam_arcmin": 0, "unit": "uK_CMB", "pixel_arcmin": 2.0}
    maps = zip(load(path, "maps")[0], GHZ, strict=True)
    channels = [library.Channel(one, freq_ghz=ghz, **keys) for one, ghz in maps]

    def correction(sky):
        return library.clean(sky, model).extras["correction"]

    expected = correction(patches[0].sky)
    given = correction(library.Sky(channels, hits=load(path, "hits")[0], gain_error=0))
    assert rms(given - expected) < 1e-4 * rms(expected)
    assert rms(correction(library.Sky(channels, gain_error=0)) - expected) > 1e-3 * rms(expected)


def test_a_template_makes_a_networks_map_cleaner(skysift, tmp_path):
    def precision(with_template):
        sets = [write_uneven_set(tmp_path / f"{seed}.h5", 24, seed) for seed in (1, 2)]
        for path in sets if with_template else []:
            with h5py.File(path, "r+") as file:
                file["templates"] = 1e-3 * (file["maps"][:, :1] - file["cmb"][:][:, None])
        skysift("train", sets[0], "-o", tmp_path / "model.h5", *SMALL, "--steps", 20)
        skysift("clean", sets[1], "--model", tmp_path / "model.h5", "-o", tmp_path / "out.h5")
        return 1 / np.var(load(tmp_path / "out.h5") - load(sets[1], "cmb"))

    assert precision(with_template=True) > 10 * precision(with_template=False)
