"""`skysift spectra` over many seeds of the reference surveys. See docs/spectra.md.

spectra.py REFSKY r so-sat|litebird --seeds N [--dust MODEL ...] [--r R ...] [KEY=VALUE ...]
spectra.py REFSKY variance so-sat|litebird --seeds N [KEY=VALUE ...]
spectra.py REFSKY bands act|planck --seeds N [KEY=VALUE ...]
"""

import argparse
import functools
import itertools
import re
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path
from unittest import mock

import healpy as hp
import numpy as np

import skysift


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


def with_quiet_sky(args: argparse.Namespace, folder: Path, seed: int) -> Path:
    """A survey, and beside its sky.toml a quiet.toml whose maps and splits lack the noise."""
    import surveys

    if (folder / "quiet.toml").exists():
        return folder
    noisy = surveys.with_splits
    with mock.patch.object(
        surveys,
        "with_splits",
        lambda name, sky, noises: [*noisy(name, sky, noises), (f"{name}_quiet.fits", sky)],
    ):
        write(args, folder, seed)
    text = re.sub(r"(\d)(_[01])?\.fits", r"\1_quiet.fits", (folder / "sky.toml").read_text())
    (folder / "quiet.toml").write_text(text)
    return folder


def bands(args: argparse.Namespace, folder: Path) -> None:
    """Bandpowers and VARIANCE against what the same weights make of the sky without its noise."""
    for seed in range(args.first, args.first + args.seeds):
        made = with_quiet_sky(
            args, folder / "_".join([args.survey, *args.changes, f"quiet{seed}"]), seed
        )
        sky, quiet = (skysift.Sky.from_toml(made / f"{n}.toml") for n in ("sky", "quiet"))
        for target, name in (("cmb", "TT"), ("y", "yy")):
            out = skysift.ilc(sky, target=target)
            clean = skysift.ilc(quiet, weights=out.weights)
            found = skysift.spectra(out)
            wanted = skysift.spectra(clean, np.load(made / "truth.npz")[target])
            bins = min(len(found.ell), len(wanted.ell))
            # Both hold the same sky, so its own variance is no part of their difference.
            variance = found.error[name][:bins] ** 2 - wanted.error[name][:bins] ** 2
            chi2 = (found.power[name][:bins] - wanted.power[name][:bins]) ** 2 / np.abs(variance)
            null = (found.null[name] / found.null_error[name]) ** 2
            print(f"seed {seed}, {name}: chi2 {chi2.sum():.1f}, null {null.sum():.1f}, {bins} bins")
            inside = out.mask > 0.5
            order = np.argsort(out.variance[inside])
            noise = np.asarray(out.map - clean.map, float)[inside][order]
            thirds = zip(
                *(np.array_split(x, 3) for x in (noise, out.variance[inside][order])), strict=True
            )
            ratios = (f"{np.mean(n**2) / v.mean(dtype=float):.3f}" for n, v in thirds)
            print("  noise^2 / VARIANCE, from its lowest third to its highest:", *ratios)
            # The truth is a tracer, whose beam stays in.
            truth = wanted.power["XX"] / wanted.predict("XX", out.beam**2)
            shown = zip(
                wanted.ell[:: bins // 8], (wanted.power[name] / truth)[:: bins // 8], strict=True
            )
            print("  power / truth:", *(f"{ell:.0f}: {ratio:.3f};" for ell, ratio in shown))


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
