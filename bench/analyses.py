"""Scans, ensembles and chosen deprojections, on refsky's surveys."""

import json
import shutil
from argparse import Namespace

import numpy as np
from measure import timed
from surveys import refsky, separate, split_of, survey

MOMENTS = ["dust", "sync", "dust_dbeta", "sync_dbeta"]


def scan(args: Namespace) -> None:
    """Maps of y for ten indices of the CIB, against the map for one."""
    for name in ("act", "planck"):
        sky = survey(args, name)
        options = ("--target", "y", "--deproject", "cib:beta=1.6,T=12")
        one = timed("skysift", "ilc", sky, *options, "-o", sky.with_name("map.fits"))
        ten = timed(
            "skysift", "scan", sky, *options, "--vary", "beta=1.1:2:10", "-o", sky.with_name("scan")
        )
        print(f"{name}: one {one}; ten {ten}, {ten.seconds / one.seconds:.1f} times", flush=True)


def ensemble(args: Namespace) -> None:
    """Ten simulations of each survey, and their noise over that of its splits."""
    for name, field in (("so-sat", "B"), ("act", "T"), ("planck", "T")):
        sky = survey(args, name)
        weights, folder = sky.with_name("weights.h5"), sky.with_name("ensemble")
        timed(
            "skysift",
            "ilc",
            sky,
            "--field",
            field,
            "-o",
            sky.with_name("map.fits"),
            "--save-weights",
            weights,
        )
        shutil.rmtree(folder, ignore_errors=True)
        cost = timed("skysift", "ensemble", sky, "--weights", weights, "--count", 10, "-o", folder)
        found = json.loads((folder / "ensemble.json").read_text())["spectra"][2 * field]
        noise = np.divide(found["budget"]["noise"], found["noise_of_splits"])
        print(f"{name}: {cost}; percentiles 10, 50 and 90 over the bins:")
        for label, values in (("transfer", found["transfer"]), ("noise", noise)):
            print(f"  {label} {np.percentile(values, [10, 50, 90]).round(3)}", flush=True)


def moments(args: Namespace) -> None:
    """B with no moments nulled, with strengths that the data choose, and with all of them."""
    lists = {"none": [], "auto": [f"{one}:strength=auto" for one in MOMENTS], "all": MOMENTS[:3]}
    for name, *changes in (("so-sat",), ("so-sat", "dust=varied"), ("litebird",)):
        for label, spectra in lists.items():
            options = ["--deproject", *spectra] if spectra else []
            sky = survey(args, name, *changes)
            output = separate(sky, "B", *options)
            halves = [split_of(output, k) for k in (0, 1)]
            printed = refsky(args, "score_survey.py", sky.parent, output, "--halves", *halves)
            found = json.loads(printed.splitlines()[-1])
            print(
                name,
                *changes,
                label,
                {key: found[key] for key in ("excess", "r_shift")},
                flush=True,
            )
