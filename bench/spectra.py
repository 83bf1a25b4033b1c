"""`skysift spectra` over many seeds of the reference surveys. See docs/spectra.md.

spectra.py REFSKY r so-sat|litebird --seeds N [--dust MODEL ...] [--r R ...] [KEY=VALUE ...]
spectra.py REFSKY variance so-sat|litebird|act|planck --seeds N [KEY=VALUE ...]
spectra.py REFSKY bands act|planck --seeds N [KEY=VALUE ...]
"""

import argparse
import functools
import itertools
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path

import healpy as hp
import numpy as np

import skysift
from skysift.power.sources import read_source


def write(args: argparse.Namespace, folder: Path, seed: int, **more) -> Path:
    import surveys

    surveys.oracle = lambda grid, parts, *_: parts[0]  # it takes most of the time, and is not used
    changes = {key: surveys.parsed(value) for key, value in (c.split("=") for c in args.changes)}
    surveys.write(args.survey, folder, seed, **changes, **more)
    return folder


def skies(args: argparse.Namespace, folder: Path):
    """Each seed's folder. Those that are there already are kept."""
    for seed in range(args.first, args.first + args.seeds):
        sky = folder / "_".join([args.survey, *args.changes, str(seed)])
        yield sky if (sky / "truth.npz").exists() else write(args, sky, seed)


class Polarized:
    """The surveys' skies as arrays. The foregrounds do not depend on the seed, nor the CMB and the
    noise on the foregrounds, so each is made only once."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.drawn = functools.lru_cache(1)(self.splits)
        self.change = functools.cache(
            lambda dust: 0 if dust == "d1s1" else self.splits(0, 0, dust) - self.first
        )

    @functools.cached_property
    def first(self) -> np.ndarray:
        return self.splits(0, 0)

    def splits(self, seed: int, r: float, dust: str = "d1s1") -> np.ndarray:
        """With the shape (channels, splits, Q and U, pixels)."""
        write(self.args, self.folder, seed, r=r, dust=dust)
        self.head = tomllib.loads((self.folder / "sky.toml").read_text())
        files = [channel["splits"] for channel in self.head["channel"]]
        maps = np.array([[hp.read_map(self.folder / f, (0, 1)) for f in two] for two in files])
        return np.where(maps < -1e20, np.nan, maps)

    def sky(self, seed: int, r: float, dust: str) -> skysift.Sky:
        channels = [
            skysift.Channel(
                splits.mean(axis=0),
                splits=list(splits),
                unit="uK_CMB",
                **{key: value for key, value in keys.items() if key not in ("file", "splits")},
            )
            for splits, keys in zip(
                self.drawn(seed, r) + self.change(dust), self.head["channel"], strict=True
            )
        ]
        keys = {key: value for key, value in self.head.items() if key != "channel"}
        keys |= {k: hp.read_map(self.folder / keys[k]) for k in ("mask", "hits") if k in keys}
        return skysift.Sky(channels, **keys)


def print_fits(title: str, fits: list[dict]) -> None:
    cautious, parts = [fit.get("cautious", fit) for fit in fits], []
    for name, some, key in (
        ("r", fits, "r"),
        ("a_lens", fits, "a_lens"),
        ("cautious", cautious, "r"),
    ):
        scale = 1000 if key == "r" else 1
        values, errors = (np.array([fit[k] for fit in some]) * scale for k in (key, f"sigma_{key}"))
        scatter = values.std(ddof=1)
        parts.append(
            f"{name} {values.mean():.3f} +- {scatter / len(fits) ** 0.5:.3f}, "
            f"scatter {scatter:.3f}, quoted {errors.mean():.3f}"
        )
    chi2 = np.mean([fit["chi2"] / fit["dof"] for fit in fits])
    print(f"{title}, {len(fits)} seeds: {'; '.join(parts)}; chi2 / dof {chi2:.2f}", flush=True)


def r(args: argparse.Namespace, folder: Path) -> None:
    """The mean and scatter of r (in 0.001) and the lensing amplitude, beside their quoted errors.
    Outputs that are in the folder already are fitted again, but not separated again."""
    from refsky import SPECTRA

    maker, fits, start = Polarized(args, folder / "sky"), defaultdict(list), time.process_time()
    tensor = None if args.untilted else SPECTRA[:, 5]  # what the surveys mean by r = 1
    for seed in range(args.first, args.first + args.seeds):
        for true_r, dust in itertools.product(args.r, args.dust):
            name = "_".join([args.survey, *args.changes, dust, f"{true_r:g}", str(seed)])
            if not (out := folder / f"{name}.fits").exists():
                skysift.ilc(maker.sky(seed, true_r, dust), field="B").save(out)
            fits[dust, true_r].append(skysift.spectra(out, fit="r", tensor=tensor).fit)
        print(f"seed {seed}: {time.process_time() - start:.0f} s of CPU time", file=sys.stderr)
    for (dust, true_r), some in fits.items():
        print_fits(f"{dust}, r = {1000 * true_r:g}", some)


def variance(args: argparse.Namespace, folder: Path) -> None:
    """The first seed's VARIANCE against the noise that its weights leave in the other seeds."""
    first, *others = (skysift.Sky.from_toml(sky / "sky.toml", "B") for sky in skies(args, folder))
    fitted = skysift.ilc(first, field="B")
    scatter = np.mean([skysift.ilc(sky, weights=fitted.weights).noise ** 2 for sky in others], 0)
    for low, high in ((0.02, 0.2), (0.2, 0.6), (0.6, 1)):
        where = (fitted.mask > low) & (fitted.mask <= high)
        ratio = scatter[where].mean() / fitted.variance[where].mean()
        print(f"mask from {low} to {high}: scatter / VARIANCE {ratio:.3f}")


def bands(args: argparse.Namespace, folder: Path) -> None:
    """Bandpowers against those of the truth, and the null spectra."""
    for target in ("cmb", "y"):
        found = []
        for sky in skies(args, folder):
            out = sky / f"{target}.fits"
            skysift.files.ilc(sky / "sky.toml", out, target=target)
            found.append(skysift.spectra(out, np.load(sky / "truth.npz")[target]))
        name, first = next(iter(found[0].power)), found[0]
        null = np.array([one.null[name] / one.null_error[name] for one in found])
        print(f"{name}: null chi2 / bins {np.mean(null**2):.2f} over {null.size} bins")
        # The truth is a tracer, whose beam stays in; these ratios put it back.
        beam = first.predict("XX", read_source(out).beam ** 2) ** 0.5
        own, cross, truth = (
            np.mean([one.power[key][: len(first.ell)] for one in found], axis=0) / beam**n
            for n, key in enumerate([name, name[0] + "X", "XX"])
        )
        print(f"{'ell':>6} {'cross / truth':>14} {'power / truth':>14} {'error / truth':>14}")
        for row in zip(
            first.ell, cross / truth, own / truth, first.error[name] / truth, strict=True
        ):
            print("{:6.0f} {:14.3f} {:14.3f} {:14.3f}".format(*row))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refsky", type=Path, help="the folder of surveys.py")
    parser.add_argument("what", choices=["r", "variance", "bands"])
    parser.add_argument("survey")
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--folder", type=Path, help="keeps the skies for next time")
    parser.add_argument("--dust", nargs="+", default=["d1s1"])
    parser.add_argument("--r", nargs="+", type=float, default=[0])
    parser.add_argument("--untilted", action="store_true", help="fits skysift's tensor spectrum")
    args = parser.parse_intermixed_args()
    sys.path.insert(0, str(args.refsky))
    skysift.set_quiet(True)
    with tempfile.TemporaryDirectory() as scratch:
        {"r": r, "variance": variance, "bands": bands}[args.what](
            args, args.folder or Path(scratch)
        )
