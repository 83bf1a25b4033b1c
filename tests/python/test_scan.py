"""Scans over the CIB's spectrum."""

import numpy as np
import pytest
from skies import GHZ, Flat, Healpix, dust, read, tsz

import skysift as ss


def sky_with_cib(lab, grid):
    """A sky with two splits, whose CIB has an index of 1.6 at 12 K, and its y."""
    y = 1e-5 * grid.field(1)
    signal = np.multiply.outer(tsz(GHZ), y) + 70 * grid.field(0)
    signal += np.multiply.outer(3000 * dust(GHZ, 1.6, 12), grid.field(2))
    halves = signal + np.random.default_rng(0).normal(size=(2, *signal.shape))
    each = {i: {"splits": [f"half{i}_{k}.fits" for k in (0, 1)]} for i in range(len(GHZ))}
    for i, k in np.ndindex(len(GHZ), 2):
        grid.write(lab.folder / each[i]["splits"][k], halves[k, i])
    return lab.sky(grid, halves.mean(axis=0), each=each, gain_error=0), y


@pytest.mark.parametrize("grid", [Healpix(16), Flat(48)], ids=["healpix", "flat"])
def test_each_step_is_the_ilc_of_its_own_spectrum(lab, grid):
    sky = ss.Sky.from_toml(sky_with_cib(lab, grid)[0])
    steps = ss.scan(sky, {"beta": [1.2, 2.0], "T": [12]}, deproject=["cib", "cib_dbeta"])
    for step, beta in zip(steps, (1.2, 2.0), strict=True):
        assert step.findings["scan"] == {"beta": beta, "T": 12}
        weights = np.array([band["weights"] for band in step.findings["bands"]])
        np.testing.assert_allclose(weights @ tsz(GHZ), 1, atol=1e-4)
        np.testing.assert_allclose(weights @ dust(GHZ, beta, 12), 0, atol=1e-11)
        nulled = [f"{name}:beta={beta},T=12" for name in ("cib", "cib_dbeta")]
        alone = ss.ilc(sky, target="y", deproject=nulled)
        np.testing.assert_allclose(step.map, alone.map, atol=1e-9)
        np.testing.assert_allclose(step.noise, alone.noise, atol=1e-9)


def test_the_command_writes_maps_and_weights(lab):
    sky, _ = sky_with_cib(lab, Healpix(16))
    out = lab.folder / "scan"
    lab.skysift("scan", sky, "--vary", "beta=1.2:2:3", "T=12", "--save-weights", "-o", out)
    stems = sorted({path.stem for path in out.iterdir()})
    assert stems == ["beta1.2_T12", "beta1.6_T12", "beta2_T12"]
    replayed = lab.ilc(sky, "--weights", out / "beta2_T12.h5")
    np.testing.assert_allclose(replayed, read(out / "beta2_T12.fits"), atol=1e-10)
    ss.files.scan(sky, lab.folder / "python", {"beta": [2], "T": [12]})
    np.testing.assert_allclose(replayed, read(lab.folder / "python/beta2_T12.fits"), atol=1e-10)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("beta", "a parameter and its values"),
        ("beta=1,x", "'x' is not a number"),
        ("beta=1:2", "FROM:TO:COUNT"),
        ("beta=1,1", "the same value twice"),
        ("index=1,2", "index"),
    ],
)
def test_refusals(lab, vary, message):
    sky, _ = sky_with_cib(lab, Healpix(8))
    done = lab.skysift("scan", sky, "--vary", vary, "-o", lab.folder / "scan", status=2)
    assert message in done.stderr and not (lab.folder / "scan").exists()
