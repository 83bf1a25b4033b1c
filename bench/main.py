"""Benchmarks, each measured beside its rival in the same run. See docs/benchmarks.md."""

import argparse
import tempfile
from pathlib import Path

import analyses
import commands
import floors
import foregrounds
import gains
import networks
import planck
import scaling
import sphere
import surveys
import transforms

USUAL = [
    networks.step,
    networks.clean,
    sphere.pyilc,
    sphere.broom,
    commands.commands,
    commands.ranks,
]
LONG = [transforms.transforms, sphere.large, gains.gains, gains.harm, floors.floors, planck.planck]
LONG += [
    surveys.surveys,
    surveys.networks,
    surveys.stages,
    surveys.transfer,
    surveys.area,
    surveys.replay,
]
LONG += [scaling.growth, scaling.field, scaling.wide]
LONG += [foregrounds.gnilc, analyses.scan, analyses.ensemble, analyses.moments]
ALL = {benchmark.__name__: benchmark for benchmark in USUAL + LONG}


def absolute(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(ALL)}; the first {len(USUAL)} by default"
    )
    parser.add_argument("--pyilc", type=absolute, help="a checkout of pyilc")
    parser.add_argument("--broom", type=absolute, help="a Python that has cmbroom installed")
    parser.add_argument("--ducc", type=absolute, help="a folder that pip has installed ducc0 in")
    parser.add_argument("--refsky", type=absolute, help="the folder of refsky.py and score.py")
    parser.add_argument("--data", type=absolute, help="holds planck_patches and instruments")
    parser.add_argument("--rows", nargs="+", choices=gains.ROWS)
    parser.add_argument("--minutes", type=float, help="of training, for each row")
    parser.add_argument("--recipe", default="default", help="of the networks in gains and harm")
    parser.add_argument("--matched", action="store_true", help="trains on skysift's own skies")
    parser.add_argument("--domain", default="auto", help="of the ILC in gains")
    parser.add_argument("--seed", type=int, default=0, help="of the surveys")
    parser.add_argument("--nside", type=int, help="instead of each benchmark's own")
    parser.add_argument("--folder", type=absolute, help="keeps inputs and models for next time")
    args = parser.parse_args()
    if unknown := set(args.names) - set(ALL):
        parser.error(f"unknown benchmark {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        args.folder = args.folder or Path(scratch)
        args.folder.mkdir(parents=True, exist_ok=True)
        for benchmark in [ALL[name] for name in args.names] or USUAL:
            print(f"\n== {benchmark.__name__}: {benchmark.__doc__}", flush=True)
            benchmark(args)


if __name__ == "__main__":
    main()
