"""The guard on a whole set of patches, whose dust the network has not seen."""

import copy

import h5py
import numpy as np
import pytest
from skies import dust, rms
from test_networks import GHZ, SMALL, b_mode, load, red_field

import skysift as ss

SHAPE = (32, 32)
BENT = np.exp(0.1 * np.log(GHZ / 170) ** 2)


def write_set(path, count, seed, bend=1, sign=1, gains=1, gain_error=0):
    """B behind dust whose index varies a little."""
    rng = np.random.default_rng(seed)
    fields = {name: [] for name in ("maps", "cmb", "q", "u")}
    for _ in range(count):
        beta = 1.55 + 0.02 * red_field(rng, SHAPE, -2)
        spectrum = dust(GHZ[:, None, None], beta) * np.reshape(bend, (-1, 1, 1))
        q, u = (
            20 * red_field(rng, SHAPE) * spectrum + 1e-3 * rng.normal(size=(4, *SHAPE))
            for _ in range(2)
        )
        cmb = sign * red_field(rng, SHAPE, -0.3)
        maps = np.reshape(gains, (-1, 1, 1)) * (cmb + b_mode(q, u))
        for name, value in zip(fields, (maps, cmb, q, u), strict=True):
            fields[name].append(value)
    with h5py.File(path, "w") as file:
        file.update({name: np.array(value, "f4") for name, value in fields.items()})
        file.update(freq_ghz=GHZ, pixel_arcmin=5.0, beam_arcmin=0.0)
        file["gain_error"] = np.full(4, gain_error, float)
    return path


@pytest.fixture(scope="module")
def model(skysift, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooling")
    patches = write_set(folder / "train.h5", 48, 1)
    skysift("train", patches, "-o", folder / "model.h5", *SMALL, "--steps", 100)
    return folder / "model.h5"


def separate(skysift, patches, *command):
    skysift(command[0], patches, "-o", patches.with_name("output.h5"), *command[1:])
    return load(patches.with_name("output.h5"))


def typical_error(maps, patches):
    return np.exp(np.log(np.var(maps - load(patches, "cmb"), axis=(1, 2))).mean())


def test_a_set_learns_the_weights_that_its_dust_needs(skysift, model, tmp_path):
    patches = write_set(tmp_path / "bent.h5", 24, 2, BENT)
    linear = typical_error(separate(skysift, patches, "ilc"), patches)
    cleaned = separate(skysift, patches, "clean", "--model", model)
    assert typical_error(cleaned, patches) < 0.7 * linear

    network = ss.Model.load(model)
    skies = [patch.sky for patch in ss.PatchSet(patches)]
    assert rms(ss.clean(skies[5], network).map - cleaned[5]) < 1e-4
    alone = np.array([ss.clean(copy.copy(sky), network).map for sky in skies])
    assert 0.7 * linear < typical_error(alone, patches) < 1.1 * linear


@pytest.mark.parametrize("count", [2, 5])
def test_a_small_set_is_no_worse_than_the_ilc(skysift, model, tmp_path, count):
    ratios = []
    for seed in range(3, 3 + 12 // count):
        patches = write_set(tmp_path / "bent.h5", count, seed, BENT)
        found = (separate(skysift, patches, *way) for way in (["clean", "--model", model], ["ilc"]))
        ratios.append(np.divide(*(typical_error(maps, patches) for maps in found)))
    assert np.exp(np.log(ratios).mean()) < 1.1


def test_a_shared_error_of_calibration_is_not_used_to_cancel_the_signal(skysift, model, tmp_path):
    """Every patch has the same error, so more patches do not average it away."""
    gains = 1 + 0.005 * np.array([1, -1, 1, -1])
    twins = [
        write_set(tmp_path / f"twin{sign}.h5", 32, 2, BENT, sign, gains, 0.005) for sign in (1, -1)
    ]
    truth = load(twins[0], "cmb")

    def transfer(*command):
        plus, minus = (separate(skysift, twin, *command) for twin in twins)
        return np.mean((plus - minus) / 2 * truth) / np.mean(truth**2)

    assert abs(transfer("clean", "--model", model) - 1) < abs(transfer("ilc") - 1) + 0.01
