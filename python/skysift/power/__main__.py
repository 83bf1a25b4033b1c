"""What `skysift spectra` starts."""

import argparse
import json
import sys

import skysift
from skysift import _core
from skysift.command import run


def work(args: argparse.Namespace) -> None:
    if args.output:
        _core.check_outputs(
            [args.output], [p for p in (args.OUT, args.OTHER, args.mask, args.tensor) if p]
        )
    keys = ("fit", "lmin", "lmax", "bin_width", "mask", "taper_arcmin", "tensor")
    result = skysift.spectra(args.OUT, args.OTHER, **{key: getattr(args, key) for key in keys})
    if args.output:
        result.save(args.output)
    print(json.dumps(result.to_json(), allow_nan=False) if args.json else result)


parser = argparse.ArgumentParser("skysift spectra")
parser.add_argument("OUT")
parser.add_argument("OTHER", nargs="?")
parser.add_argument("--fit")
parser.add_argument("--mask")
parser.add_argument("--tensor")
for name in ("--lmin", "--lmax", "--bin-width"):
    parser.add_argument(name, type=int)
parser.add_argument("--taper-arcmin", type=float)
parser.add_argument("--json", action="store_true")
sys.exit(run(parser, work))
