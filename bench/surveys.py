"""The default ILC, and `clean`, on refsky's whole surveys."""

import json
import re
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import healpy as hp
import numpy as np
from measure import timed

ROWS = [
    ("planck", "cmb"),
    ("act", "cmb"),
    ("planck", "y"),
    ("act", "y"),
    ("so-sat", "B"),
    ("litebird", "B"),
]
STAGES = ["model", "galaxy", "local", "sources"]


def refsky(args: Namespace, script: str, *words: object) -> str:
    if not args.refsky:
        raise SystemExit("this benchmark needs --refsky FOLDER")
    return timed(sys.executable, "-B", "-W", "ignore", args.refsky / script, *words).output


def survey(args: Namespace, name: str, *changes: str) -> Path:
    """The sky of a survey, which is made unless it is there already."""
    folder: Path = args.folder / "_".join([name, *changes, str(args.seed)])
    if not (folder / "truth.npz").exists():
        refsky(args, "surveys.py", name, folder, *changes, "--seed", args.seed)
    return folder / "sky.toml"


def without_key(sky: Path, key: str) -> Path:
    path = sky.with_name(f"no_{key}.toml")
    path.write_text(re.sub(rf"^{key} .*\n", "", sky.read_text(), flags=re.MULTILINE))
    return path


def signal(target: str) -> tuple[str, str]:
    return ("--field", "B") if target == "B" else ("--target", target)


def separate(sky: Path, target: str, *options: str) -> Path:
    output = sky.with_name("map.fits")
    timed("skysift", "ilc", sky, "-o", output, *signal(target), *options)
    return output


def score(
    args: Namespace, sky: Path, target: str, *options: str, twin: Path | None = None
) -> dict[str, Any]:
    words = [separate(sky, target, *options), "--target", "y" if target == "y" else "cmb"]
    if twin:
        words += ["--twin", separate(twin, target, *options)]
    return dict(json.loads(refsky(args, "score_survey.py", sky.parent, *words).splitlines()[-1]))


def surveys(args: Namespace) -> None:
    """The excess over an oracle: by default, by the textbook, and with less said of the sky."""
    for name, target in ROWS:
        sky = survey(args, name)
        found, textbook = score(args, sky, target), score(args, sky, target, "--textbook")
        print(f"{name}, {target}: {found['excess']}, rim {found['rim']}, {found['by_band']}")
        print(f"  textbook {textbook['excess']}", end="")
        for key in ("gain_error", "splits"):
            print(f"; no {key} {score(args, without_key(sky, key), target)['excess']}", end="")
        print(flush=True)


def networks(args: Namespace) -> None:
    """The excess of `clean` beside that of `ilc`, and for B the shift in r from their splits."""
    for name, target in ROWS:
        sky = survey(args, name, *["dust=varied"] * (name == "so-sat"))
        model, output = sky.with_name(f"{target}.h5"), sky.with_name("map.fits")
        budget = ("--minutes", args.minutes or 5)
        if not model.exists():
            timed("skysift", "train", sky, "-o", model, *signal(target), *budget)
        for command in (("ilc", *signal(target)), ("clean", "--model", model)):
            cost = timed("skysift", command[0], sky, "-o", output, *command[1:])
            words = [output, "--target", "y" if target == "y" else "cmb"]
            if target == "B":
                words += ["--halves", *(split_of(output, k) for k in range(2))]
            found = refsky(args, "score_survey.py", sky.parent, *words).splitlines()[-1]
            print(f"{name}, {target}, {command[0]}: {found} in {cost}", flush=True)


def split_of(output: Path, index: int) -> Path:
    path = output.with_name(f"split{index}.fits")
    hp.write_map(path, hp.read_map(output, hdu=f"SPLIT{index}"), overwrite=True)
    return path


def stages(args: Namespace) -> None:
    """The excess without each stage, on the surveys without their splits."""
    for name, target in ROWS:
        sky = without_key(survey(args, name), "splits")
        found = {one: score(args, sky, target, "--without", one)["excess"] for one in STAGES}
        print(f"{name}, {target}: {found}", flush=True)


def transfer(args: Namespace) -> None:
    """Twin transfers; and y under a CIB in the clusters, bright sources, and ground pickup."""
    for name, target in ROWS:
        plain = () if target == "B" else ("miscalibrated=False", "cib_in_haloes=0")
        twin = survey(args, name, *plain, f"negate={'y' if target == 'y' else 'cmb'}")
        found = score(args, survey(args, name, *plain), target, twin=twin)
        off = np.abs(np.array(found["transfer"]) - 1)
        beyond = max(0, *(off - 3 * np.array(found["transfer_error"])))
        print(f"{name}, {target}: {found['transfer']}, {beyond:.2%} beyond three errors")
    for name in ("planck", "act"):
        for options in ((), ("--without", "tracing")):
            found = score(args, survey(args, name, "cib_in_haloes=0.6"), "y", *options)
            print(f"{name}, CIB in haloes {options}:", found)
    print("act, pickup:", score(args, survey(args, "act", "pickup=True"), "y"))
    unpainted = without_key(survey(args, "act"), "inpaint")
    for options in ((), ("--without", "sources")):
        print(f"act, sources left in {options}:", score(args, unpainted, "cmb", *options)["excess"])


def area(args: Namespace) -> None:
    """CAR with HEALPix, against two thirds of its area all on the CAR pixels."""
    for changes in ((), ("width_deg=24", "planck=car")):
        sky = survey(args, "act", *changes)
        print("act", *changes, timed("skysift", "ilc", sky, "-o", args.folder / "act.fits"))


def replay(args: Namespace) -> None:
    """B weights on 30 skies of so-sat, against healpy's analysis of their channels."""
    sky, weights = without_key(survey(args, "so-sat"), "splits"), args.folder / "so-sat.h5"
    separate(sky, "B", "--save-weights", str(weights))
    skies = [sky.with_name(f"copy{i}.toml") for i in range(30)]
    for copy in skies:
        copy.write_text(sky.read_text())
        (args.folder / "replayed" / copy.with_suffix(".fits").name).unlink(missing_ok=True)
    cost = timed("skysift", "ilc", *skies, "--weights", weights, "-o", args.folder / "replayed")
    maps = np.random.default_rng(0).normal(size=(6, 2, 12 * 128**2))
    start = time.perf_counter()
    for stokes in [*maps] * 5:
        hp.map2alm_spin(stokes, 2, 383)
    ours, theirs = cost.seconds / len(skies), (time.perf_counter() - start) / 5
    print(f"each sky: {ours:.3f} s, {ours / theirs:.1f} times healpy's {theirs:.3f} s")
