"""Simulations through frozen weights. docs/ensembles.md has the method."""

from typing import Unpack

from skysift.options import EnsembleOptions
from skysift.results import Model, Weights
from skysift.simulations.summary import Ensemble, checked_count
from skysift.sky import Sky

__all__ = ["Ensemble", "ensemble"]


def ensemble(
    sky: Sky,
    weights: Weights,
    count: int,
    *,
    model: Model | None = None,
    foregrounds: str | Sky = "matched",
    **options: Unpack[EnsembleOptions],
) -> Ensemble:
    """Puts `count` simulations of the signal, the noise and the foregrounds through the weights.

    `sky` is the one that they were fitted to; weights from `clean` need their `model`.
    `foregrounds` is "matched", "none", or a sky that holds only them.
    """
    from skysift.simulations.runner import Runner  # SciPy and healpy take a while to load

    count = checked_count(count)
    runner = Runner(sky, weights, model, foregrounds, options)
    return Ensemble.of(runner.about, [runner.run(index) for index in range(count)])
