"""The Python module: it must give what the command gives, from arrays."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from pixell import enmap

import skysift as ss

TUTORIALS = Path(__file__).resolve().parents[2] / "examples" / "tutorials"
GHZ = (70, 143, 353)
PATCHES = 'count = 8\nsize = 32\npixel_arcmin = 2\ninstrument = "act"\n'


def mixed(shape):
    """A signal, and channels that hold it with one foreground and a little noise."""
    cmb, dust, *noise = np.random.default_rng(1).normal(size=(5, *shape))
    maps = [50 * cmb + level * dust + n for level, n in zip((5, 30, 300), noise, strict=True)]
    return 50 * cmb, np.array(maps, dtype=np.float32)


def sky_of(maps, sky=None, **keys):
    keys = {"beam_arcmin": 0, "unit": "uK_CMB"} | keys
    channels = [ss.Channel(m, freq_ghz=ghz, **keys) for m, ghz in zip(maps, GHZ, strict=True)]
    return ss.Sky(channels, **sky or {})


def toml_of(folder, maps, write):
    text = ""
    for one, ghz in zip(maps, GHZ, strict=True):
        write(str(folder / f"{ghz}.fits"), one)
        text += f'[[channel]]\nfile = "{ghz}.fits"\nfreq_ghz = {ghz}\nbeam_arcmin = 0\n'
        text += 'unit = "uK_CMB"\n'
    (folder / "sky.toml").write_text(text)
    return folder / "sky.toml"


def python(*args):
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patches")
    (folder / "sim.toml").write_text(PATCHES)
    ss.files.simulate(folder / "sim.toml", folder / "set.h5")
    return folder / "set.h5"


def test_healpix_arrays_give_the_commands_map(skysift, tmp_path):
    _, maps = mixed([12 * 16**2])
    toml = toml_of(tmp_path, maps, hp.write_map)
    skysift("ilc", toml, "-o", tmp_path / "out.fits")
    expected = hp.read_map(tmp_path / "out.fits")
    np.testing.assert_allclose(ss.ilc(sky_of(maps)).map, expected, atol=1e-3)
    estimate = ss.ilc(ss.Sky.from_toml(toml))
    estimate.save(tmp_path / "saved.fits")
    np.testing.assert_allclose(hp.read_map(tmp_path / "saved.fits"), expected, atol=1e-3)
    with pytest.raises(ss.InputError):
        estimate.save(tmp_path / "70.fits")


@pytest.mark.parametrize(
    "geometry",
    [
        enmap.fullsky_geometry(res=np.radians(6)),
        enmap.geometry(np.radians([[-21, 12], [-19, 10]]), res=np.radians(0.05), proj="car"),
        enmap.geometry(np.radians([30, 10]), res=np.radians(0.05), shape=(32, 40), proj="tan"),
    ],
    ids=["whole CAR", "small CAR", "TAN"],
)
def test_pixell_maps_give_the_commands_map(skysift, tmp_path, geometry):
    shape, wcs = geometry
    maps = [enmap.ndmap(one, wcs) for one in mixed((2, *shape))[1]]
    toml = toml_of(tmp_path, maps, enmap.write_map)
    skysift("ilc", toml, "-o", tmp_path / "out.fits", "--field", "B")
    estimate = ss.ilc(sky_of(maps), field="B")
    np.testing.assert_allclose(estimate.map, enmap.read_map(str(tmp_path / "out.fits")), atol=0.05)
    assert isinstance(estimate.map, enmap.ndmap)
    estimate.save(tmp_path / "saved.fits")
    saved = enmap.read_map(str(tmp_path / "saved.fits"))
    np.testing.assert_allclose(saved.posmap(), maps[0].posmap(), atol=1e-9)


def test_a_small_car_sky_takes_a_mask_of_other_pixels():
    box, edge = np.radians([[-21, 12], [-18, 10]]), np.radians(-19.5)
    shape, wcs = enmap.geometry(box, res=np.radians(0.08), proj="car")
    maps = enmap.ndmap(mixed(shape)[1], wcs)
    coarse = enmap.ones(*enmap.fullsky_geometry(res=np.radians(1), variant="cc"))
    coarse *= coarse.posmap()[0] > edge
    skies = [sky_of(maps, {"mask": mask}) for mask in (coarse, np.array(maps.posmap()[0] > edge))]
    assert "flat" in repr(skies[0])
    first, second = (ss.ilc(sky, domain="global", textbook=True).map for sky in skies)
    np.testing.assert_array_equal(first, second)


def test_threads_read_and_write_files_at_once(patches, tmp_path):
    toml = toml_of(tmp_path, mixed([12 * 8**2])[1], hp.write_map)

    def work(i):
        ss.files.ilc([toml, patches], tmp_path / str(i))
        return [(tmp_path / str(i) / name).read_bytes() for name in ("sky.fits", "set.h5")]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, range(8))
    assert others == [first] * 7


def test_float32_is_shared_and_kept_alive():
    _, maps = mixed([12 * 8**2])
    sky, expected = sky_of(maps), maps[1].copy()
    assert np.shares_memory(sky.maps(1)["T"], maps)
    del maps
    view = sky.maps(1)["T"]
    del sky
    np.testing.assert_array_equal(view, expected)
    assert not view.flags.writeable


def test_nested_maps_come_back_nested():
    _, maps = mixed([12 * 16**2])
    mask = np.arange(maps.shape[1]) > 500
    ring = ss.ilc(sky_of(maps, {"mask": mask})).map
    nested = sky_of(hp.reorder(maps, r2n=True), {"mask": hp.reorder(mask, r2n=True)}, nest=True)
    np.testing.assert_allclose(ss.ilc(nested).map, hp.reorder(ring, r2n=True), atol=1e-3)


def test_unseen_masked_and_nan_all_mean_no_data():
    _, maps = mixed([12 * 16**2])
    hole = np.broadcast_to(np.arange(maps.shape[1]) < 200, maps.shape)
    forms = [
        np.where(hole, np.nan, maps),
        np.where(hole, hp.UNSEEN, maps),
        np.ma.array(maps, mask=hole),
        np.where(hole, 1e-6 * hp.UNSEEN, maps),
    ]
    first, *others = [ss.ilc(sky_of(form), domain="global").map for form in forms]
    np.testing.assert_array_equal(np.isnan(first), hole[0])
    for other in others:
        np.testing.assert_array_equal(other, first)
    assert (forms[1][hole] < -1e30).all()


def test_iau_flips_u():
    _, maps = mixed([2, 12 * 8**2])
    np.testing.assert_array_equal(sky_of(maps, polcconv="IAU").maps(0)["U"], -maps[0, 1])


def test_saved_weights_pass_between_module_and_command(skysift, tmp_path):
    cmb, maps = mixed([12 * 16**2])
    estimate = ss.ilc(sky_of(maps), domain="global", deproject="y")
    assert np.abs(estimate.weights.response("y")).max() < 1
    estimate.weights.save(tmp_path / "w.h5")
    toml = toml_of(tmp_path, [cmb] * 3, hp.write_map)
    skysift("ilc", toml, "--weights", tmp_path / "w.h5", "-o", tmp_path / "out.fits")
    np.testing.assert_allclose(hp.read_map(tmp_path / "out.fits"), cmb, atol=0.01)
    again = ss.ilc(sky_of(maps), weights=ss.Weights.load(tmp_path / "w.h5"))
    np.testing.assert_allclose(again.map, estimate.map, atol=1e-3)


@pytest.mark.parametrize("field", ["T", "B"])
def test_an_injected_signal_passes_through_each_beam(tmp_path, field):
    (tmp_path / "sim.toml").write_text(
        f'nside = 16\nfield = "{field}"\nbeam_arcmin = 500\n'
        + "".join(
            f"[[channel]]\nfreq_ghz = {ghz}\nbeam_arcmin = {fwhm}\nnoise_uk_arcmin = 10\n"
            for ghz, fwhm in zip(GHZ, (500, 400, 300), strict=True)
        )
    )
    sky = ss.simulate(tmp_path / "sim.toml").sky
    scores = ss.injection_test(sky, ss.ilc(sky, field=field))
    assert scores["slope"] == pytest.approx(1, abs=0.01)


def test_training_and_cleaning_match_the_command(skysift, patches, tmp_path):
    model = ss.train(ss.PatchSet(patches), steps=5, width=4, depth=1)
    model.save(tmp_path / "model.h5")
    skysift("clean", patches, "--model", tmp_path / "model.h5", "-o", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        expected = file["map"][:]
    everything = list(ss.PatchSet(patches))
    cleaned = [ss.clean(patch.sky, model) for patch in everything]
    np.testing.assert_allclose([one.map for one in cleaned], expected, atol=0.05)
    recorded = ss.files.info(tmp_path / "out.h5")["settings"]
    assert cleaned[0].weights.settings == {
        key: recorded[key] for key in recorded if key not in ("model", "input", "files")
    }
    scores = ss.evaluate(cleaned, [patch.truth["cmb"] for patch in everything])
    assert scores["error"] == pytest.approx(
        ss.files.evaluate(tmp_path / "out.h5", patches)["error"], 1e-3
    )
    assert ss.injection_test(everything[0].sky, cleaned[0], model)["slope"] == pytest.approx(
        1, 1e-3
    )


def test_every_method_takes_a_patchs_maps_as_scalar(patches):
    sky = ss.PatchSet(patches)[0].sky
    methods = [
        lambda **field: ss.ilc(sky, **field),
        lambda **field: ss.scan(sky, {"beta": [1.6]}, **field)[0],
        lambda **field: ss.gnilc(sky, depth=[10] * len(sky.names), **field).channels[0],
    ]
    for method in methods:
        np.testing.assert_array_equal(method(field="B").map, method().map)
        with pytest.raises(ss.InputError, match="no field QU"):
            method(field="QU")
        with pytest.raises(ss.InputError, match="unknown field"):
            method(field="V")


def test_q_and_u_on_a_plane_say_that_they_refer_to_its_axes(skysift, tmp_path):
    shape, wcs = enmap.geometry(
        np.radians([3, 1]), res=np.radians(0.05), shape=(32, 40), proj="tan"
    )
    maps = [enmap.ndmap(one, wcs) for one in mixed((2, *shape))[1]]
    toml = toml_of(tmp_path, maps, enmap.write_map)
    skysift("ilc", toml, "-o", tmp_path / "command.fits", "--field", "QU")
    ss.ilc(sky_of(maps), field="QU").save(tmp_path / "module.fits")
    for name in ("command.fits", "module.fits"):
        assert fits.getval(tmp_path / name, "FLATPOL") is True


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: sky_of(m[:, :100]), "not HEALPix"),
        (lambda m: sky_of(m, unit=None), "needs a unit"),
        (lambda m: sky_of(m, unit="furlong"), "furlong"),
        (lambda m: sky_of(m, unit="K_CMB"), "check the unit"),
        (lambda m: sky_of(m * np.nan), "every pixel"),
        (lambda m: sky_of(m * np.inf), "infinite"),
        (lambda m: sky_of(m.reshape(3, 24, 32), {"mask": [1]}, pixel_arcmin=1), "shape"),
        (lambda m: ss.ilc(sky_of(m), domain="nowhere"), "nowhere"),
        (lambda m: ss.ilc(sky_of(m), field="B"), "Q and U"),
        (lambda m: ss.ilc(sky_of(m), deproject="cib,cmb"), "as in 'cib cmb'"),
        (lambda m: ss.evaluate(ss.ilc(sky_of(m)), m[0, :12]), "shape"),
        (lambda m: ss.files.clean([], "out", model="absent.h5"), "absent.h5"),
    ],
)
def test_bad_input_is_a_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call(mixed([12 * 8**2])[1])


@pytest.mark.parametrize(("read", "asked"), [("T", "E"), ("B", "T")])
def test_a_field_that_was_not_read_is_refused_with_the_way_to_read_it(tmp_path, read, asked):
    sky = ss.Sky.from_toml(toml_of(tmp_path, mixed([3, 12 * 8**2])[1], hp.write_map), read)
    for method in (ss.ilc, ss.gnilc, ss.train):
        with pytest.raises(ss.InputError, match=f'from_toml.path, "{asked}"'):
            method(sky, field=asked)


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="traget"):
        ss.ilc(sky_of(mixed([12 * 8**2])[1]), traget="y")


def test_another_thread_can_run_and_interrupt_training(patches, tmp_path):
    done = threading.Event()

    def interrupt():
        # The checkpoint appears only during the call, so seeing it needs the GIL to be free.
        while not done.wait(0.01):
            if (tmp_path / "model.h5.checkpoint").exists():
                return os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            ss.files.train(patches, tmp_path / "model.h5", minutes=1, width=4, checkpoint_seconds=0)
    finally:
        done.set()
        signal.signal(signal.SIGINT, before)
    assert not (tmp_path / "model.h5").exists()


def test_libtorch_loads_only_for_a_network_and_works_beside_torch(patches):
    script = f"""
import skysift
patches = skysift.PatchSet({str(patches)!r})
skysift.ilc(patches[0].sky)
assert "libtorch" not in open("/proc/self/maps").read()
import torch
x = torch.ones(2, requires_grad=True)
skysift.clean(patches[0].sky, skysift.train(patches, steps=2, width=4, depth=1))
(x * x).sum().backward()
print(x.grad.tolist())
"""
    assert python("-c", script) == "[2.0, 2.0]\n"


def tutorial(name, *args):
    lines = (line.split(": ") for line in python(TUTORIALS / name, *args).splitlines())
    return {label: float(value.split()[0]) for label, value in lines}


def test_wmap_tutorial(data, tmp_path):
    printed = tutorial("1_wmap.py", data, tmp_path / "cmb.fits")
    assert printed["rms difference from SMICA"] < 8
    assert printed["slope against SMICA"] == pytest.approx(1, abs=0.03)


def test_y_tutorial():
    printed = tutorial("2_y_map.py")
    centres, leaks = (
        np.array([printed[f"beta={beta} {what}"] for beta in (1.6, 1.0, 2.2)])
        for what in ("centre of the stack over the truth", "share of the CIB in it")
    )
    # The true spectrum is nulled, and the leakage explains how the other steps differ from it.
    assert leaks[0] == 0 and leaks[1] > 0.02
    np.testing.assert_allclose(centres - centres[0], leaks, atol=0.01)


def test_b_mode_tutorial():
    printed = tutorial("3_b_modes.py", 5, 16)
    assert printed["share of an injected signal that is kept"] == pytest.approx(1, abs=1e-3)
