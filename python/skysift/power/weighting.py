"""The weights over the sky with which r is fitted."""

import numpy as np

from skysift.power.layout import side_of
from skysift.power.pixels import Array, Pixels


def faint_and_bright(
    pixels: Pixels, mask: Array, variance: Array, brightness: Array, clarity: float
) -> list[Array]:
    """One weight that favours faint foregrounds, and one that seeks the bright ones.

    Both divide by the local power of signal and noise. `clarity` is the signal's power over that of
    the noise inside the mask. Where the mask is low, the noise is taken to be that much higher.
    """
    mask = mask / mask.max()
    measure = mask**2 * pixels.areas()

    def relative(values: Array) -> Array:
        """A smooth geometric mean, so that the weights couple few more multipoles than the mask."""
        values = values / max(np.average(values, weights=measure), 1e-300)
        logs = np.log(values.clip(min=1e-3))
        sigma = min(side_of(pixels, mask) / 19, 0.064)
        return np.exp(pixels.local_mean(logs, (mask > 0).astype(float), sigma))

    noise = relative(variance)
    least = noise[mask > 0.5].min()
    weight = mask / (mask * clarity + np.maximum(mask * noise, least))
    level = relative(brightness)
    level /= np.average(level, weights=measure)
    faint = weight / (1 + level)
    return [faint, faint * level]
