"""What `skysift stack` starts."""

import argparse
import json
import sys

import skysift
from skysift import _core
from skysift.command import run


def work(args: argparse.Namespace) -> None:
    if args.output:
        _core.check_outputs([args.output], [*args.OUT, args.catalogue])
    keys = ("columns", "radius_arcmin", "leakage", "sky")
    result = skysift.stack(args.OUT, args.catalogue, **{key: getattr(args, key) for key in keys})
    if args.output:
        result.save(args.output)
    print(json.dumps(result.to_json(), allow_nan=False) if args.json else result)


parser = argparse.ArgumentParser("skysift stack")
parser.add_argument("OUT", nargs="+")
for name in ("--catalogue", "--leakage", "--sky"):
    parser.add_argument(name)
parser.add_argument("--columns", action="append")
parser.add_argument("--radius-arcmin", type=float)
parser.add_argument("--json", action="store_true")
sys.exit(run(parser, work))
