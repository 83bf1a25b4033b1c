"""Timing of whole processes, files in to file out."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


# A child's peak memory starts from its parent's, so a small parent does the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stderr=subprocess.STDOUT)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
print(time.perf_counter() - start, peak, file=sys.stderr)
sys.exit(status)
"""


def timed(*command: object, cwd: Path | None = None) -> Cost:
    """Runs a command, which must succeed; returns its wall time, peak memory and output."""
    words = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr}")
    seconds, gigabytes = map(float, done.stderr.split())
    return Cost(seconds, gigabytes, done.stdout)


def transform_seconds(cost: Cost) -> float:
    """The time in spherical transforms that `ilc` or `clean` reported."""
    return float(cost.output.split(" s of it")[0].split()[-1])


def simulate(folder: Path, name: str, settings: str) -> Path:
    """Simulates a patch set (if `name` ends in .h5) or a whole sky, unless it is there already."""
    output = folder / name
    if not output.exists():
        description = output.with_suffix(".simulation.toml")
        description.write_text(settings)
        timed("skysift", "simulate", description, "-o", output)
    return output if output.suffix else output / "sky.toml"


def channels(ghz: list[float], fwhm_arcmin: list[float], noise_uk_arcmin: list[float]) -> str:
    return "".join(
        f"[[channel]]\nfreq_ghz = {nu}\nbeam_arcmin = {fwhm}\nnoise_uk_arcmin = {noise}\n"
        for nu, fwhm, noise in zip(ghz, fwhm_arcmin, noise_uk_arcmin, strict=True)
    )


def patches(folder: Path, count: int, size: int) -> Path:
    settings = f"count = {count}\nsize = {size}\npixel_arcmin = 0.9\n"
    settings += 'components = ["cmb", "ksz", "tsz", "cib", "radio"]\n'
    settings += channels([93, 145, 220, 280], [1.4] * 4, [1, 1, 2, 4])
    return simulate(folder, f"patches_{count}_{size}.h5", settings)
