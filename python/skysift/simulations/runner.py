"""One simulation: its parts through the weights, and their bandpowers."""

import math
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from skysift import _core
from skysift._core import InputError
from skysift.geometry import Json, Map
from skysift.methods import clean, ilc, require
from skysift.options import EnsembleOptions, as_json
from skysift.power.analysis import layout_of, source_of
from skysift.power.layout import side_of
from skysift.power.measure import transforms_of
from skysift.power.pixels import Array
from skysift.results import Model, Weights
from skysift.simulations.summary import PARTS
from skysift.sky import Sky


def settled(options: EnsembleOptions) -> Json:
    """The options with their defaults."""
    json: Json = {"seed": 0, "r": 0.0, "depth": []} | as_json(options, EnsembleOptions)
    for key, least in (("seed", 0), ("r", 0), ("lmin", 2), ("lmax", 2), ("bin_width", 1)):
        if not least <= json.get(key, least) < math.inf:
            raise InputError(f"{key} must be {least} or more, not {json[key]}")
    return json


class Runner:
    """Holds all that the simulations of one sky share."""

    def __init__(
        self,
        sky: Sky,
        weights: Weights,
        model: Model | None,
        foregrounds: str | Sky,
        options: EnsembleOptions,
    ) -> None:
        require(Sky, sky=sky)
        require(Weights, weights=weights)
        require(Model, model=model)
        self.options, signal = settled(options), weights._record.header["options"]
        if not isinstance(foregrounds, Sky) and foregrounds not in ("matched", "none"):
            raise InputError(f"foregrounds: expected matched, none or a sky, not {foregrounds!r}")
        if (weights.settings["command"] == "clean") != (model is not None):
            raise InputError("the weights of `clean` need their model, and those of `ilc` none")
        target, polarized = signal["target"].split(":")[0], signal["field"] != "T"
        if target != "cmb" and (target != "y" or polarized):
            raise InputError(f"only the CMB and y can be simulated, not {signal['target']}")
        self.spectra = _core.cmb_spectra(polarized, self.options["r"]) if target == "cmb" else []
        self.matched = foregrounds == "matched"

        data = ilc(sky, weights=weights) if model is None else clean(sky, model, weights=weights)
        self.pixels, self.source = data.pixels, source_of(data, "the sky's estimate")
        limits = self.options.get("lmin"), self.options.get("lmax"), self.options.get("bin_width")
        self.coupling, self.bins, _ = layout_of([self.source], self.source.mask, limits)
        self.beam = self.bins.means(self.source.transfer(self.bins.lmax) ** 2)[self.bins.shown]

        self.mock = _core.MockSky(
            sky._native, weights._record, data._native.beam, self.options["depth"], self.matched
        )
        # A network keeps the weights that it finds for the data, so either way this is linear.
        self.linear = (
            _core.Replay(self.mock.weights)
            if model is None
            else model._cleaner("auto").linearized(self.mock.weights, self.mock.data)
        )
        self.fixed = None
        if isinstance(foregrounds, Sky):
            left = (
                ilc(foregrounds, weights=weights)
                if model is None
                else clean(foregrounds, model, weights=weights, linearize_at=sky)
            )
            self.fixed = self.transform(left._native.maps)

        self.about: Json = {
            "edges": self.bins.shown_edges.tolist(),
            "names": [2 * letter for letter in self.source.letters],
            "unit": data.unit,
            "splits": len(data._native.splits),
            "settings": _core.provenance("ensemble", self.options)
            | {"foregrounds": "given" if self.fixed is not None else foregrounds},
        }
        if self.matched:
            whole = self.transform(data._native.maps)
            self.about["data"] = self.bandpowers(whole, whole).tolist()
            self.about["sky_fraction"] = side_of(
                self.coupling.pixels, self.coupling.weight
            ) ** 2 / (4 * np.pi)
        if data._native.noise:
            noise = self.transform(data._native.noise)
            self.about["noise_of_splits"] = self.bandpowers(noise, noise).tolist()

    def apply(self, sky: _core.Sky) -> list[Map]:
        return self.linear.apply(sky).maps

    def transform(self, flats: list[Map]) -> Any:
        planes = np.zeros((len(flats), *self.source.pixels.shape))
        where = slice(None) if self.pixels is None else self.pixels
        planes.reshape(len(flats), -1)[:, where] = flats
        return transforms_of(replace(self.source, splits=[planes]), self.coupling)[0]

    def bandpowers(self, first: Any, second: Any) -> Array:
        """Of each field with its like, without the beam: (fields, bins)."""
        both = self.coupling.spectra(first, second)
        return np.asarray(np.einsum("iib->ib", both)[:, self.bins.shown] / self.beam)

    def run(self, index: int) -> Array:
        """The bandpowers of every pair of PARTS: (parts, parts, fields, bins)."""

        def random(part: str) -> _core.Random:
            return _core.Random(self.options["seed"], index, part)

        seen, truth = self.mock.signal(random("signal"), self.spectra)
        change = [found - true for found, true in zip(self.apply(seen), truth, strict=True)]
        noise = self.apply(self.mock.noise(random("noise")))
        parts = [self.transform(maps) for maps in (truth, change, noise)]
        if self.matched:
            parts.append(self.transform(self.apply(self.mock.foregrounds(random("foregrounds")))))
        elif self.fixed is not None:
            parts.append(self.fixed)
        table = np.zeros((len(PARTS), len(PARTS), len(truth), len(self.beam)))
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            table[a, b] = table[b, a] = self.bandpowers(parts[a], parts[b])
        return table
