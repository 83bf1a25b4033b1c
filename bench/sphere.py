"""Needlet ILCs of the whole sky, against pyilc and BROOM."""

import json
import shutil
import sys
from argparse import Namespace
from pathlib import Path

import healpy as hp
import numpy as np
from measure import Cost, channels, simulate, timed, transform_seconds

PLANCK_GHZ = [30, 44, 70, 100, 143, 217, 353, 545, 857]
PLANCK_FWHM = [32.3, 27.9, 13.1, 9.66, 7.22, 4.92, 4.9, 4.67, 4.22]
PLANCK_NOISE = [150, 162, 210, 77, 33, 47, 154, 818, 19100]

RUN_PYILC = """
import sys
sys.path.insert(0, sys.argv.pop(1))
from pyilc import input, main
input.ILCInfo.pix_size = None  # commit f527e35 reads it on HEALPix maps too
main.main()
"""

RUN_BROOM = """
import json, sys, types
import broom, healpy, numpy
settings = json.load(open(sys.argv[1]))
maps = numpy.array([healpy.read_map(f, field=(1, 2), dtype=float) for f in settings.pop("files")])
broom.component_separation(broom.Configs(config=settings), types.SimpleNamespace(total=maps))
"""


def planck(folder: Path, nside: int, count: int, beam_arcmin: float) -> Path:
    settings = f"nside = {nside}\nbeam_arcmin = {beam_arcmin}\n"
    settings += channels(PLANCK_GHZ[:count], PLANCK_FWHM[:count], PLANCK_NOISE[:count])
    return simulate(folder, f"planck_{nside}_{count}", settings)


def with_keys(sky: Path, top: str, needlets: str) -> Path:
    """A copy of a sky with more settings."""
    path = sky.with_name("benchmark.toml")
    path.write_text(f"{top}\n{sky.read_text()}\n{needlets}\n")
    return path


def channel_files(sky: Path) -> list[str]:
    return sorted(map(str, sky.parent.glob("channel*.fits")))


def with_share(cost: Cost) -> str:
    return f"{cost}, {transform_seconds(cost) / cost.seconds:.0%} in transforms"


def pyilc(args: Namespace) -> None:
    """A y map from 8 channels with Gaussian needlets; with --pyilc, against that checkout."""
    nside, needlets = args.nside or 512, [600, 300, 120, 60, 30]
    beam = 10 * 512 / nside
    simulated = planck(args.folder, nside, 8, beam)
    top = f"lmax = {2 * nside}\ntaper_width = {200 * nside // 512}"
    sky = with_keys(simulated, top, f"[needlets]\nfwhm_arcmin = {needlets}")
    weights, output = args.folder / "weights.h5", args.folder / "y.fits"
    command = ("skysift", "ilc", sky, "--target", "y", "-o", output)
    ours = timed(*command, "--save-weights", weights)
    print(f"skysift: {with_share(ours)}; weights of {weights.stat().st_size / 1e6:.1f} MB")
    print(f"replayed: {with_share(timed(*command, '--weights', weights))}")
    alone = timed(*command, "--threads", 1)
    print(f"one thread: {alone}, {alone.seconds / ours.seconds:.2f} times as long")
    print(f"textbook: {with_share(timed(*command, '--textbook'))}")
    if not args.pyilc:
        return
    scratch = args.folder / "pyilc"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    settings = {
        "output_dir": f"{scratch}/",
        "output_prefix": "",
        "save_weights": "no",
        "save_as": "fits",
        "param_dict_file": str(args.pyilc / "input/fg_SEDs_default_params.yml"),
        "work_in_healpix": "true",
        "ELLMAX": 2 * nside,
        "taper_width": 200 * nside // 512,
        "N_side": nside,
        "wavelet_type": "GaussianNeedlets",
        "N_scales": len(needlets) + 1,
        "GN_FWHM_arcmin": needlets,
        "ILC_bias_tol": 0.01,
        "N_freqs": 8,
        "bandpass_type": "DeltaBandpasses",
        "freqs_delta_ghz": PLANCK_GHZ[:8],
        "freq_map_files": channel_files(sky),
        "input_units": "uK_CMB",
        "beam_type": "Gaussians",
        "beam_FWHM_arcmin": PLANCK_FWHM[:8],
        "perform_ILC_at_beam": beam,
        "ILC_preserved_comp": "tSZ",
        "N_deproj": 0,
    }
    (scratch / "config.yml").write_text(json.dumps(settings))
    theirs = timed(sys.executable, "-c", RUN_PYILC, args.pyilc, scratch / "config.yml", cwd=scratch)
    reference = hp.read_map(next(scratch.glob("needletILCmap_component*.fits")))
    difference = np.std(hp.read_map(output) - reference) / np.std(reference)
    print(f"pyilc: {theirs}, {theirs.seconds / ours.seconds:.0f} times skysift's")
    print(f"the textbook map differs from pyilc's by {difference:.2%} of its rms")


def broom(args: Namespace) -> None:
    """B modes from 6 channels with cosine needlets; with --broom, against that Python's BROOM."""
    nside = args.nside or 256
    ghz, fwhm = [27, 39, 93, 145, 225, 280], [40, 40, 30, 17, 11, 9]
    noise = [25, 15, 2, 2.5, 4.5, 12]
    peaks = [0, nside // 8, nside // 4, nside // 2, nside, 2 * nside]
    description = f'nside = {nside}\nfield = "B"\nbeam_arcmin = 30\n{channels(ghz, fwhm, noise)}'
    simulated = simulate(args.folder, f"polarized_{nside}", description)
    sky = with_keys(simulated, f"lmax = {2 * nside}", f"[needlets]\npeaks = {peaks}")
    ours = timed("skysift", "ilc", sky, "--field", "B", "-o", args.folder / "b.fits")
    print(f"skysift: {with_share(ours)}")
    if not args.broom:
        return
    method = {"method": "ilc", "domain": "needlet", "ilc_bias": 0.01, "adapt_nside": True}
    method["needlet_config"] = [{"needlet_windows": "cosine"}, {"ell_peaks": peaks}]
    settings = {
        "files": channel_files(sky),
        "nside": nside,
        "lmax": 2 * nside,
        "data_type": "maps",
        "field_in": "QU",
        "field_out": "B",
        "fwhm_out": 30,
        "instrument": {"frequency": ghz, "fwhm": fwhm},
        "path_outputs": str(args.folder / "broom"),
        "compsep": [method | {"save_weights": False, "save_needlets": False}],
    }
    (args.folder / "broom.json").write_text(json.dumps(settings))
    theirs = timed(args.broom, "-c", RUN_BROOM, args.folder / "broom.json", cwd=args.folder)
    print(f"BROOM: {theirs}, {theirs.seconds / ours.seconds:.0f} times skysift's")


def large(args: Namespace) -> None:
    """The CMB from Planck's nine channels at nside 2048 and lmax 4096, without and with a model."""
    nside = args.nside or 2048
    sky = with_keys(planck(args.folder, nside, 9, 5 * 2048 / nside), f"lmax = {2 * nside}", "")
    output, model = args.folder / "large.fits", args.folder / "large.h5"
    print(f"ilc: {with_share(timed('skysift', 'ilc', sky, '-o', output))}", flush=True)
    timed("skysift", "train", sky, "--steps", 100, "-o", model)
    print(f"clean: {with_share(timed('skysift', 'clean', sky, '--model', model, '-o', output))}")
