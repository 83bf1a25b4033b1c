"""Gains and transfer on reference skies that are independent of skysift's own simulator."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from measure import timed

ROWS = {
    "cmb": ("extragalactic", "cmb"),
    "y": ("extragalactic", "y"),
    "noisy-cmb": ("extragalactic-noisy", "cmb"),
    "noisy-y": ("extragalactic-noisy", "y"),
    "bmode": ("bmode", "cmb"),
}


def reference(args: Namespace, name: str, count: int, seed: int, *options: str) -> Path:
    path: Path = args.folder / "_".join([name, str(count), *options]).replace("--", "")
    path = path.with_name(path.name + ".h5")
    if not path.exists():
        timed(
            sys.executable,
            "-B",
            args.refsky / "refsky.py",
            name,
            count,
            path,
            "--seed",
            seed,
            *options,
        )
    return path


def score(
    args: Namespace, name: str, target: str, method: tuple[object, ...], *options: str
) -> str:
    test = reference(args, name, 128, 2, *options)
    twin = reference(args, name, 128, 2, *options, "--negate", target)
    outputs = args.folder / "estimate.h5", args.folder / "twin.h5"
    for maps, output in zip((test, twin), outputs, strict=True):
        timed("skysift", *method, maps, "-o", output)
    words = (test, outputs[0], "--target", target, "--twin", outputs[1])
    found = json.loads(timed(sys.executable, "-B", args.refsky / "score.py", *words).output)
    bands = list(zip(found["transfer"], found["transfer_error"], strict=True))
    furthest = max(bands, key=lambda band: abs(band[0] - 1))
    excess = max(abs(transfer - 1) - 3 * error for transfer, error in bands)
    return (
        f"gain {found['gain']}, better on {found['better']:.0%}; furthest transfer {furthest[0]} "
        f"+- {furthest[1]}; at most {max(excess, 0):.2%} beyond three standard errors"
    )


def gains(args: Namespace) -> None:
    """The default ILC, and with --minutes the default network, on each of --rows. Needs --refsky."""
    if not args.refsky:
        raise SystemExit("gains needs --refsky FOLDER")
    for row in args.rows or ROWS:
        name, target = ROWS[row]
        method: tuple[object, ...] = ("ilc", "--target", target)
        if args.minutes:
            model, train = args.folder / f"{row}.h5", reference(args, name, 1024, 1)
            timed(
                "skysift",
                "train",
                train,
                "--target",
                target,
                "--minutes",
                args.minutes,
                "-o",
                model,
            )
            method = ("clean", "--model", model)
        print(f"{row}: {score(args, name, target, method)}", flush=True)
        if row in ("cmb", "bmode"):
            print(
                f"  0.5% gain errors: {score(args, name, target, method, '--gain-error', '0.005')}"
            )
