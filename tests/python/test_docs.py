"""Runs the commands and programs that the manual shows, on tiny inputs with the names it uses."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
from skies import Healpix, foregrounds, gaussian_beam, write_sky

import skysift as ss

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = {"wmap.md": "1_wmap.py", "clusters.md": "2_y_map.py", "tensor.md": "4_r.py"}
SCRIPTS = ROOT / "examples" / "tutorials"
GRID = Healpix(16)
GHZ = (30, 100, 143, 217, 353)
PATCHES = 'count = 4\nsize = 32\npixel_arcmin = 2\ninstrument = "act"\n'
SPHERE = 'nside = 8\ninstrument = "wmap"\n'

# These set up or build, and take minutes. test_install.py and the demo's test run their like.
SETTING_UP = r"(\w+=\S+ )*(\./run (demo|test|lint|docs|true|cmake|pip)|micromamba|pip|sed|export)\b"

# What keeps a command short, and able to run on any machine.
SMALLER = {
    r"\.*/run ": "",
    r" --minutes \S+": "",
    r"(skysift train (?!.*--steps).*)": r"\1 --steps 1 --width 4 --depth 1",
    r"--steps \d+": "--steps 1",
    r"--device cuda": "--device cpu",
    r"--threads \d+": "--threads 1",
    r"mpirun -n \d+": "mpirun --oversubscribe --allow-run-as-root -n 2",
}

PYILC = """
{work_in_healpix: 'yes', N_side: 16, ELLMAX: 32, taper_width: 0, output_dir: ./,
 wavelet_type: GaussianNeedlets, N_scales: 2, GN_FWHM_arcmin: [600], ILC_bias_tol: 0.1,
 N_freqs: 2, freq_map_files: [100.fits, 353.fits], bandpass_type: DeltaBandpasses,
 freqs_delta_ghz: [100, 353], beam_type: Gaussians, beam_FWHM_arcmin: [60, 60],
 ILC_preserved_comp: CMB, N_deproj: 0}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """The lines of a page's indented blocks that hold a command, less their comments."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    code = "".join(re.findall(r"(?<=\n\n)(?: {4}.*\n)+", prose))
    lines = textwrap.dedent(re.sub(r"\\\n\s*", "", code)).splitlines()
    return [line.split(" #")[0].strip() for line in lines if re.search(r"skysift |/run ", line)]


def pages_with(find, *args):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if find(page, *args)], ids=lambda page: page.name
    )


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Every file that the pages take for granted; placeholders are file names here."""
    folder = tmp_path_factory.mktemp("inputs")
    cmb = 70 * GRID.field(0)

    def write(name, values, **options):
        (folder / name).parent.mkdir(exist_ok=True)
        GRID.write(folder / name, values, **options)

    def copy(source, *names):
        for name in names:
            shutil.copy(folder / source, folder / name)

    maps = cmb + foregrounds(GRID, GHZ)
    keys = {"needlets": {"peaks": [0, 5, 10, 20, 30]}, "coordinates": "galactic"}
    write_sky(folder / "sky.toml", GRID, maps, GHZ, 300, **keys)
    copy("sky.toml", *(f"{n}.toml" for n in ("data", "half1", "half2", "dust", "sim1", "sim2")))
    halves = {i: {"splits": [f"half{i}_{k}.fits" for k in (0, 1)]} for i in range(len(GHZ))}
    for i, k in np.ndindex(len(GHZ), 2):
        write(halves[i]["splits"][k], maps[i] + (-1) ** k * GRID.field(10 + i))
    write_sky(folder / "splits.toml", GRID, maps, GHZ, 300, each=halves)
    (folder / "clusters.csv").write_text("RA,Dec\n10,20\n100,-40\n200,60\n")
    for ghz, values in zip(GHZ, maps, strict=True):
        write(f"{ghz}.fits", values / 1e6, column_units="K_CMB")
    wmap = tomllib.loads(Path(shutil.copy(ROOT / "examples" / "wmap.toml", folder)).read_text())
    bands = cmb + foregrounds(GRID, [channel["freq_ghz"] for channel in wmap["channel"]])
    for channel, values in zip(wmap["channel"], bands, strict=True):
        write(channel["file"], values / 1e3)
    for name in ("mask.fits", "MASK.fits", wmap["mask"]):
        write(name, 1.0 * (abs(GRID.latitude) > 10))
    for name in ("MAP.fits", "planck/map_smica_nside_128.fits"):
        write(name, cmb)
    copy(wmap["channel"][0]["file"], "wmap_K.fits")
    copy("353.fits", "planck_353.fits")
    np.savetxt(folder / "bandpass_353.txt", [[320, 0.5], [353, 1], [380, 0.5]])
    np.savetxt(folder / "beam_353.txt", gaussian_beam(5, np.arange(100)))
    (folder / "config.yml").write_text(PYILC)

    (folder / "SIM.toml").write_text(PATCHES)
    ss.files.simulate(folder / "SIM.toml", folder / "set.h5")
    copy("set.h5", "SET.h5", "INPUT")
    tiny = {"steps": 1, "width": 4, "depth": 1}
    ss.files.train(folder / "set.h5", folder / "model.h5", **tiny)
    ss.files.train(folder / "sky.toml", folder / "m.h5", **tiny)
    ss.files.ilc(folder / "set.h5", folder / "OUT")
    ss.files.ilc(folder / "sky.toml", folder / "OUT.fits", save_weights=folder / "w.h5")
    return folder


@pytest.fixture
def folder(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "page"))
    return Path.cwd()


def check_options(skysift, line):
    """Every option, even in a synopsis's brackets, must be one that the command has."""
    if line.startswith("./run bench"):
        known = (ROOT / "bench" / "main.py").read_text()
    else:
        line = line[line.index("skysift ") :]
        known = skysift(line.split()[1], "--help").stdout
    option = r"--[a-z][a-z-]*"
    assert set(re.findall(option, line)) <= set(re.findall(option, known)), line


@pages_with(commands)
def test_commands(skysift, folder, page):
    for shown in commands(page):
        if re.match(SETTING_UP, shown):
            continue
        check_options(skysift, shown)
        if shown.startswith("./run bench"):
            continue
        line = re.sub(r" \[[^]]*]|\.\.\.|\|\S+", "", shown)  # a synopsis's first and least form
        for pattern, replacement in SMALLER.items():
            line = re.sub(pattern, replacement, line)
        (folder / "SIM.toml").write_text(SPHERE if line.endswith("FOLDER") else PATCHES)
        done = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{shown}\n{done.stderr}"
        if output := re.search(r" -o (\S+)", line):
            assert os.path.getsize(output[1]) > 0, shown


def programs(page):
    """A tutorial's blocks are not programs, but parts of its script."""
    return [] if page.name in TUTORIALS else blocks(page, "python")


@pages_with(programs)
def test_programs(folder, page, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    maps = np.random.default_rng(0).normal(size=(2, 3, 16, 16))
    names = {"h5py": h5py, "skysift": ss, "maps": maps, "cmb": maps[:, 0]}
    script = folder.parent / "shown.py"
    for program in programs(page):
        script.write_text(program)
        before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
        runpy.run_path(script, names)
        written = [path for path in folder.iterdir() if path.stat().st_mtime_ns != before.get(path)]
        written = [file for path in written for file in list(path.glob("*.fits")) or [path]]
        assert written and all(ss.files.info(path)["kind"] for path in written), program


@pages_with(blocks, "toml")
def test_settings(folder, page):
    """Whole files are read; a fragment must at least be TOML."""
    for text in blocks(page, "toml"):
        keys = tomllib.loads(text)
        Path("shown.toml").write_text(text)
        if "size" in keys:
            assert len(ss.simulate("shown.toml")) == keys["count"]
        elif "channel" in keys:
            assert len(ss.Sky.from_toml("shown.toml").names) == len(keys["channel"])


@pytest.mark.parametrize(("page", "script"), TUTORIALS.items())
def test_tutorials_quote_their_scripts(page, script):
    parts = blocks(ROOT / "docs" / page, "python")
    assert parts
    for part in parts:
        assert part in (SCRIPTS / script).read_text()


def tutorial(script, folder):
    """The values that a script prints with an error, by their labels."""
    printed = subprocess.check_output([sys.executable, SCRIPTS / script, folder], text=True)
    found = re.findall(r"^(.*): (\S+) \+- (\S+)$", printed, re.MULTILINE)
    return {label: (float(value), float(error)) for label, value, error in found}


def test_the_stack_recovers_the_clusters(tmp_path):
    printed = tutorial("2_y_map.py", tmp_path)
    for name in ("plain", "beta=1.6"):
        ratio, error = printed[f"{name} centre of the stack over the truth"]
        assert ratio == pytest.approx(1, abs=3 * error) and error < 0.12
    assert (tmp_path / "stack.png").exists()


def test_the_survey_recovers_r(tmp_path):
    printed = tutorial("4_r.py", tmp_path)
    for label, truth, worst in [("fitted r", 0.02, 0.012), ("lensing amplitude", 1, 0.15)]:
        value, error = printed[label]
        assert value == pytest.approx(truth, abs=3 * error) and error < worst
    assert (tmp_path / "r.png").exists()
