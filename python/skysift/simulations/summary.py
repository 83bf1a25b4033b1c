"""What many simulations say about an estimate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skysift._core import InputError
from skysift.arguments import whole
from skysift.geometry import Json

type Array = NDArray[np.float64]

# The maps of one simulation, which add up to its estimate. "signal" is what the weights change of
# the true signal.
PARTS = ("truth", "signal", "noise", "foregrounds")
MOST_SIMULATIONS = 100_000
DOUBT_OF_CMB = 0.05  # how far the true spectrum may lie from skysift's own


def checked_count(count: int) -> int:
    if not 2 <= whole("count", count) <= MOST_SIMULATIONS:
        raise InputError(f"count must lie between 2 and {MOST_SIMULATIONS}, not {count}")
    return int(count)


def covariance_of(samples: Array) -> Array:
    return np.atleast_2d(np.cov(samples.reshape(len(samples), -1), rowvar=False))


def allowed_foregrounds(about: Json, mean: Array) -> Array:
    """The share of the matched foregrounds' power that the data have room for: (fields, bins).

    Weights suit the real foregrounds better than any like them. So their power is fitted, over an
    octave around each bin, to what the data hold beside the noise and the CMB.
    """
    edges, data = np.array(about["edges"]), np.array(about["data"])
    cmb = mean[0, 0] * (about["names"] != ["yy"])  # the power of y is not known
    noise, left = np.array(about.get("noise_of_splits", mean[2, 2])), mean[3, 3].clip(min=0)
    modes = np.diff(edges**2) * about["sky_fraction"]
    octaves = np.log2(edges[1:] + edges[:-1])
    near = np.exp(-2 * (octaves - octaves[:, None]) ** 2)
    share = np.ones_like(left)
    for _ in range(10):  # the data's variance depends on the answer
        total = np.abs(cmb) + np.abs(noise) + share * left
        variance = 2 * total**2 / modes + (DOUBT_OF_CMB * cmb) ** 2
        # Where the data cannot tell, the foregrounds keep their power.
        pull = (left * (data - noise - cmb) / variance) @ near + 1
        share = (pull / ((left**2 / variance) @ near + 1)).clip(0, 1)
    return np.asarray(share)


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """C_ell in bins, by names such as "TT", with the beam and the pixel window divided out."""

    edges: NDArray[np.int64]  # a bin runs from one up to, but not including, the next
    truth: dict[str, Array]  # the mean of the true signals' bandpowers
    transfer: dict[str, Array]  # the estimate times the truth, over the truth's own power
    transfer_error: dict[str, Array]
    budget: dict[str, dict[str, Array]]  # the power of each part of the estimate's error
    foreground_share: dict[str, Array]  # of the matched foregrounds' power that the data allow
    noise_of_splits: dict[str, Array]  # the data's own, to set beside the simulated noise
    samples: dict[str, Array]  # (simulations, bins): each one's bandpowers, less the mean noise
    covariance: Array  # of bandpowers from the splits' cross spectra, in the order of the names
    covariance_without_foregrounds: Array
    settings: Json

    @classmethod
    def of(cls, about: Json, tables: list[Any]) -> Self:
        """From each simulation's bandpowers of every pair of PARTS."""
        each = np.array(tables, float)
        share = np.ones(each.shape[-2:])
        if "data" in about:
            share = allowed_foregrounds(about, each.mean(axis=0))
            each[:, 3] *= np.sqrt(share)
            each[:, :, 3] *= np.sqrt(share)

        def named(values: Array) -> dict[str, Array]:
            return dict(zip(about["names"], values, strict=False))

        truth, change, noise = each[:, 0, 0], each[:, 0, 1], each[:, 2, 2]
        lost = change.mean(axis=0) / truth.mean(axis=0)
        scatter = (change - lost * truth).std(axis=0, ddof=1) / np.abs(truth.mean(axis=0))
        total = each.sum(axis=(1, 2))
        # The splits' differences, which take off the noise, are further draws of it.
        splits = about["splits"]
        debiasing = covariance_of(noise) / (splits - 1) if splits else 0
        mean = each.mean(axis=0)
        return cls(
            edges=np.array(about["edges"]),
            truth=named(mean[0, 0]),
            transfer=named(1 + lost),
            transfer_error=named(scatter / np.sqrt(len(each))),
            budget={
                name: {PARTS[k]: mean[k, k, field] for k in range(1, len(PARTS))}
                for field, name in enumerate(about["names"])
            },
            foreground_share=named(share),
            noise_of_splits=named(np.array(about.get("noise_of_splits", []))),
            samples=named(np.swapaxes(total - mean[2, 2], 0, 1)),
            covariance=covariance_of(total) + debiasing,
            covariance_without_foregrounds=covariance_of(each[:, :3, :3].sum((1, 2))) + debiasing,
            settings=about["settings"] | {"count": len(each), "unit": about["unit"]},
        )

    @property
    def ell(self) -> Array:
        return np.asarray((self.edges[:-1] + self.edges[1:] - 1) / 2)

    @property
    def error(self) -> dict[str, Array]:
        """The square root of the covariance's diagonal."""
        errors = np.sqrt(np.diag(self.covariance)).reshape(len(self.truth), -1)
        return dict(zip(self.truth, errors, strict=True))

    def to_json(self) -> Json:
        """What `skysift ensemble --json` prints, and `ensemble.json` holds."""
        keys = (
            "truth",
            "transfer",
            "transfer_error",
            "error",
            "foreground_share",
            "noise_of_splits",
        )
        parts = {key: getattr(self, key) for key in (*keys, "samples")}
        spectra = {
            name: {key: part[name].tolist() for key, part in parts.items() if name in part}
            | {"budget": {key: power.tolist() for key, power in budget.items()}}
            for name, budget in self.budget.items()
        }
        arrays = ("ell", "edges", "covariance", "covariance_without_foregrounds")
        return self.settings | {"spectra": spectra} | {k: getattr(self, k).tolist() for k in arrays}

    def __str__(self) -> str:
        lines = []
        for name, budget in self.budget.items():
            columns = {"truth": self.truth[name], "error": self.error[name]} | budget
            if self.noise_of_splits:
                columns["splits' noise"] = self.noise_of_splits[name]
            lines.append(f"{name:<11} {'transfer':>17}" + "".join(f"{key:>14}" for key in columns))
            for j, (low, high) in enumerate(zip(self.edges, self.edges[1:] - 1, strict=False)):
                transfer = f"{self.transfer[name][j]:>7.4f} +- {self.transfer_error[name][j]:.4f}"
                cells = "".join(f"{values[j]:>14.3e}" for values in columns.values())
                lines.append(f"{low:>5}-{high:<5} {transfer}{cells}")
        return "\n".join(lines)
