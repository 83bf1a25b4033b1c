"""GNILC on refsky's planck survey, against BROOM's."""

import json
import sys
import tomllib
from argparse import Namespace
from pathlib import Path
from typing import Any

import healpy as hp
import numpy as np
from measure import timed
from planck_truth import CHANNEL

# BROOM takes its nuisance from maps: the splits' difference, and a CMB of the right spectrum.
RUN_BROOM = """
import json, sys, types
import broom, healpy, numpy
settings = json.load(open(sys.argv[1]))
read = lambda files: numpy.array([healpy.read_map(file, dtype=float) for file in files])
total, halves, output = read(settings.pop("files")), settings.pop("splits"), settings.pop("output")
nuisance = total - read(halves) + read(settings.pop("cmb"))
maps = types.SimpleNamespace(total=total, nuisance=nuisance)
found = broom.component_separation(broom.Configs(config=settings), maps)
numpy.save(output, numpy.squeeze(found.total[0]))
"""


def survey_with_truth(args: Namespace) -> Path:
    if not args.refsky:
        raise SystemExit("this benchmark needs --refsky FOLDER")
    nside, script = args.nside or 512, Path(__file__).with_name("planck_truth.py")
    folder: Path = args.folder / f"planck_foregrounds_{nside}_{args.seed}"
    if not (folder / "truth.npz").exists():
        timed(sys.executable, "-B", script, args.refsky, folder, nside, args.seed)
    return folder


def errors(folder: Path, found: Any) -> str:
    """The rms error inside the mask and over the whole sky, without monopole, dipole and holes."""
    truth = np.load(folder / "truth.npz")
    holes = hp.read_map(folder / "holes.fits") > 0

    def rms(name: str, kept: Any) -> str:
        error = hp.remove_dipole(np.where(kept, found - truth[name], hp.UNSEEN))
        return f"{np.std(error[kept]):.1f}"

    inside = holes & (hp.read_map(folder / "mask.fits") > 0)
    return "; ".join(
        f"against the {name} {rms(name, inside)} uK in the mask, {rms(name, holes)} on the whole sky"
        for name in ("foregrounds", "dust")
    )


def gnilc(args: Namespace) -> None:
    """The foregrounds at 353 GHz on planck; with --broom, against that Python's BROOM."""
    folder = survey_with_truth(args)
    command = ("skysift", "gnilc", folder / "sky.toml", "-o", folder / "gnilc")
    print(f"skysift, all channels: {timed(*command)}")
    ours = timed(*command, "--channels", 353)
    found = hp.read_map(folder / "gnilc" / f"foreground{CHANNEL + 1}.fits")
    print(f"skysift: {ours}; {errors(folder, found)}", flush=True)
    if args.broom:
        broom_gnilc(args, folder, ours.seconds)


def broom_gnilc(args: Namespace, folder: Path, our_seconds: float) -> None:
    sky = tomllib.loads((folder / "sky.toml").read_text())
    channels, lmax = sky["channel"], sky["lmax"]
    peaks = [0, *(peak for peak in (20, 50, 100, 200, 350, 550, 800) if peak < 0.7 * lmax), lmax]
    method = {"method": "gilc", "domain": "needlet", "ilc_bias": 0.01, "adapt_nside": True}
    method["needlet_config"] = [{"needlet_windows": "cosine"}, {"ell_peaks": peaks}]
    method |= {"nuisance": ["nuisance"], "channels_out": [CHANNEL]}
    settings = {
        "files": [one["file"] for one in channels],
        "splits": [one["splits"][0] for one in channels],
        "cmb": [f"other_cmb{i}.fits" for i in range(len(channels))],
        "output": "broom.npy",
        "nside": args.nside or 512,
        "lmax": lmax,
        "data_type": "maps",
        "field_in": "T",
        "field_out": "T",
        "fwhm_out": sky["beam_arcmin"],
        "instrument": {
            "frequency": [one["freq_ghz"] for one in channels],
            "fwhm": [one["beam_arcmin"] for one in channels],
        },
        "path_outputs": "broom",
        "save_compsep_products": False,
        "return_compsep_products": True,
    }
    settings["compsep"] = [method | {"save_weights": False, "save_needlets": False}]
    (folder / "broom.json").write_text(json.dumps(settings))
    theirs = timed(args.broom, "-c", RUN_BROOM, "broom.json", cwd=folder)
    print(f"BROOM: {theirs}, {theirs.seconds / our_seconds:.0f} times skysift's", end="; ")
    print(errors(folder, np.load(folder / "broom.npy")), flush=True)
