"""Installing, outside the checkout. Each way takes the objects that are built already."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import healpy as hp
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PIP = ["-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]


@pytest.fixture(scope="module")
def build():
    return Path(shutil.which("skysift")).parents[1]


@pytest.fixture
def call(build, tmp_path):
    """Runs a program in an empty folder, with no path that leads to the build."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    env["PATH"] = os.pathsep.join(p for p in os.get_exec_path() if Path(p) != build / "bin")
    env["SKYSIFT_PREBUILT"] = str(build)

    def run(*args):
        done = subprocess.run(
            list(map(str, args)), cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def use_networks(call, command, folder):
    (folder / "sim.toml").write_text('count = 4\nsize = 16\npixel_arcmin = 2\ninstrument = "act"')
    call(command, "simulate", "sim.toml", "-o", "set.h5")
    call(command, "train", "set.h5", "-o", "model.h5", "--steps", 2, "--width", 4, "--depth", 1)
    call(command, "clean", "set.h5", "--model", "model.h5", "-o", "out.h5")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_gives_the_module_and_the_command(call, build, tmp_path, source):
    if source == "wheel":
        call(sys.executable, *PIP, "wheel", *OFFLINE, ROOT)
        (package,) = tmp_path.glob("skysift-*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "skysift"))
    call(python, *PIP, "install", *OFFLINE, package)
    use_networks(call, command, tmp_path)
    script = """
import skysift
skysift.clean(skysift.PatchSet("set.h5")[0].sky, skysift.Model.load("model.h5"))
print(open("/proc/self/maps").read())
"""
    loaded = call(python, "-c", script)
    site = Path(sysconfig.get_path("platlib", "venv", {"platbase": tmp_path / "venv"}))
    assert str(site / "skysift" / "lib" / "libskysift_learn.so") in loaded
    assert str(build) not in loaded
    if source == "wheel":
        call(command, "report", "out.h5", "-o", "report.html")
        assert (site / "skysift" / "py.typed").exists()


def test_a_cpp_program_finds_the_package(call, build, skysift, tmp_path):
    call("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    use_networks(call, tmp_path / "prefix" / "bin" / "skysift", tmp_path)
    call(
        "cmake",
        "-S",
        ROOT / "examples" / "cpp",
        "-B",
        "b",
        "-G",
        "Ninja",
        "-Dskysift_ROOT=" + str(tmp_path / "prefix"),
    )
    call("cmake", "--build", "b")
    (tmp_path / "sky.toml").write_text('nside = 8\ninstrument = "wmap"\n')
    skysift("simulate", tmp_path / "sky.toml", "-o", tmp_path / "sky")
    skysift("ilc", tmp_path / "sky" / "sky.toml", "-o", tmp_path / "theirs.fits")
    call(tmp_path / "b" / "separate", "sky/sky.toml", "ours.fits")
    ours, theirs = (hp.read_map(tmp_path / name) for name in ("ours.fits", "theirs.fits"))
    np.testing.assert_array_equal(ours, theirs)
