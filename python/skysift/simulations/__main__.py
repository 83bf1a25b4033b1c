"""What `skysift ensemble` starts, in each process."""

import argparse
import json
import sys
from typing import Any

import skysift
from skysift.command import run
from skysift.options import EnsembleOptions


def work(args: argparse.Namespace) -> None:
    from skysift.simulations.folder import run_in_folder

    if args.rank > 0:
        skysift.set_quiet(True)
    options: Any = {key: getattr(args, key) for key in EnsembleOptions.__annotations__}
    files, share = (args.SKY, args.weights, args.model), (args.rank, args.ranks)
    result = run_in_folder(files, args.output, args.count, args.foregrounds, options, share)
    if result is None:
        args.quiet = True  # another process will finish the work
    else:
        print(json.dumps(result.to_json(), allow_nan=False) if args.json else result)


parser = argparse.ArgumentParser("skysift ensemble")
parser.add_argument("SKY")
parser.add_argument("--weights")
parser.add_argument("--model")
parser.add_argument("--foregrounds", default="matched")
for name in ("--count", "--seed", "--lmin", "--lmax", "--bin-width", "--rank", "--ranks"):
    parser.add_argument(name, type=int)
parser.add_argument("--r", type=float)
parser.add_argument("--depth", type=float, action="append")
parser.add_argument("--json", action="store_true")
sys.exit(run(parser, work))
