"""Repeats the paper's experiments and prints their tables as Markdown. See docs/paper.md."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from . import parts
from .lab import Failure, Lab
from .sizes import SIZES

PARTS = {
    part.__name__: part
    for part in [
        parts.published,
        parts.extragalactic,
        parts.correlated,
        parts.bmodes,
        parts.dust,
        parts.transfer,
    ]
}
NEEDS = {"published": "pysm", "bmodes": "pysm", "dust": "pysm", "transfer": "refsky"}
HOLDS = {"pysm": ["templates_n64", "benchmarks_n64"], "refsky": ["refsky.py"]}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run paper", description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--pysm", type=absolute, help="the folder of PySM's maps")
    parser.add_argument("--refsky", type=absolute, help="the folder of refsky.py")
    parser.add_argument("--folder", type=absolute, help="keeps finished steps; by default in build")
    parser.add_argument("--steps", type=positive, help="for each network, instead of its minutes")
    parser.add_argument("--patches", type=positive, help="at most this many in each set")
    parser.add_argument("--threads", type=positive, help="all the cores by default")
    args = parser.parse_intermixed_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {', '.join(sorted(unknown))}; expected {', '.join(PARTS)}")
    if args.patches == 1:
        parser.error("--patches must be 2 or more")
    for option, names in HOLDS.items():
        folder = getattr(args, option)
        for name in names:
            if folder and not (folder / name).exists():
                parser.error(f"--{option}: {folder} does not hold {name}")
    for part in args.parts:
        if needed := missing(args, part):
            parser.error(f"{part} needs --{needed} FOLDER")
    return args


def missing(args: argparse.Namespace, part: str) -> str | None:
    return NEEDS[part] if part in NEEDS and not getattr(args, NEEDS[part]) else None


def main() -> int:
    args = parse()
    build = Path(os.environ.get("SKYSIFT_BUILD", Path(__file__).parents[1] / "build"))
    size = replace(SIZES[args.size], steps=args.steps, most_patches=args.patches)
    try:
        lab = Lab(args.folder or build / "paper" / args.size, size, args.threads)
        for name in args.parts or PARTS:
            if option := missing(args, name):
                print(f"paper: skipping {name}, which needs --{option} FOLDER", file=sys.stderr)
                continue
            for table in PARTS[name](lab, parts.Inputs(args.pysm, args.refsky)):
                print(table, flush=True)
    except (Failure, OSError) as error:
        print(f"paper: error: {error}", file=sys.stderr)
        return error.status if isinstance(error, Failure) else 1
    except KeyboardInterrupt:
        print("paper: interrupted; repeat the command to go on", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
