"""The numbers behind a report: read from an output, or found by running its input again."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

import skysift
from skysift import InputError, Model, Sky, Weights, _core
from skysift.geometry import File, Json, Map
from skysift.methods import peaked
from skysift.options import IlcOptions
from skysift.power.sources import planes_of
from skysift.report.projection import area_of
from skysift.results import read_sky_for

if TYPE_CHECKING:
    from skysift.power.bandpowers import Spectra

PATCHES = 8  # of a set, enough for spectra and the injection test


def inside[T: np.generic](flat: NDArray[T], mask: Map | None) -> NDArray[T]:
    """The values that count, as they do in the scores."""
    return flat if mask is None else flat[mask > 0.5]


def centres(bands: Json) -> NDArray[np.float64]:
    edges = np.array(bands["edges"])
    return np.asarray((edges[1:] + edges[:-1]) / 2)


@dataclass
class Case:
    """A sky or one patch, with flat maps."""

    sky: Sky
    map: Map
    findings: Json
    index: int = 0  # in its set
    truth: Map | None = None
    plain: Map | None = None  # the textbook ILC
    plain_noise: Map | None = None


class Study:
    def __init__(self, output: Path, settings: Json, truth: File | None) -> None:
        self.output, self.settings = output, settings
        self.patches = h5py.is_hdf5(output)
        self.cleaned = settings["command"] == "clean"
        self.notes: list[str] = []
        self.scores = None if truth is None else skysift.files.evaluate(output, truth)
        self.model = Model.load(settings["model"]) if self.cleaned else None
        self.cases = self._read_patches(truth) if self.patches else [self._read_sky(truth)]
        self.geometry = self.cases[0].sky._geometry
        saved = self._saved_weights()
        self.estimates = [self._repeat(case, saved) for case in self.cases]
        self.unit = self.estimates[0].unit
        self.mask = None if self.patches else peaked(self.estimates[0]._native.mask)
        self.noise = None if self.patches else self._stored("NOISE")
        self.variance = None if self.patches else self._stored("VARIANCE")
        self.bandpowers = self._bandpowers()
        self.injections = self._inject()
        for case, estimate in zip(self.cases, self.estimates, strict=True):
            if plain := self._plain(case.sky, estimate):
                case.plain, case.plain_noise = plain.maps[0], next(iter(plain.noise), None)

    @staticmethod
    def settings_of(output: File) -> Json:
        settings = _core.read_settings(output) or {}
        kind = skysift.files.info(output)["kind"]
        if kind not in ("estimate", "map") or settings.get("command") not in ("ilc", "clean"):
            raise InputError(f"{output}: expected an output of `skysift ilc` or `skysift clean`")
        if "input" not in settings:
            raise InputError(
                f"{output} was saved from memory, but a report reads the input's files again; make "
                "the map with the command, or with skysift.files"
            )
        for entry in settings["files"]:
            if not Path(entry["path"]).is_file():
                raise InputError(f"{output} was made from {entry['path']}, which is not there now")
        return settings

    def _read_patches(self, truth: File | None) -> list[Case]:
        patches = skysift.PatchSet(self.settings["input"])
        with h5py.File(self.output) as file:
            self.count = len(file["map"])
            if (len(patches), *patches[0].sky._geometry.shape) != file["map"].shape:
                raise InputError(f"{self.settings['input']} has changed since it was separated")
            findings = file.get("findings", ["{}"] * self.count)
            failed = [int(i) for i in file.get("failed", [])]
            good = [i for i in range(self.count) if i not in failed]
            cases = [
                Case(patches[i].sky, file["map"][i].ravel(), json.loads(findings[i]), i)
                for i in good[:PATCHES]
            ]
        if failed:
            self.notes.append(
                f"{len(failed)} of {self.count} patches failed, and are left out: "
                + ", ".join(map(str, failed[:20]))
                + ", ..." * (len(failed) > 20)
            )
        if truth is not None:
            name = self.settings["target"].split(":")[0]
            known = skysift.PatchSet(truth)
            for case in cases:
                case.truth = known[case.index].truth[name if name.isalpha() else "custom"].ravel()
        return cases

    def _read_sky(self, truth: File | None) -> Case:
        self.count, path = 1, self.settings["input"]
        if Path(path).suffix.lower() in (".yml", ".yaml"):
            sky = Sky._from_file(*_core.read_pyilc_sky(path, self.settings["textbook"]))
        else:
            sky = read_sky_for(path, self.settings["field"], self.model)
        grid = sky._geometry.grid
        case = Case(sky, _core.read_map(self.output, grid, 0), self.settings["findings"] or {})
        if truth is not None:
            case.truth = _core.read_map(truth, grid, (self.scores or {}).get("truth_column", 0))
            if (unit := skysift.files.info(truth)["unit"]) and self.scores and self.scores["unit"]:
                converter = _core.Channel()
                converter.set_unit(unit)
                case.truth = case.truth * np.float32(converter.to_uk)
        return case

    def _stored(self, name: str) -> Map | None:
        """The first map of one of the output's extensions, if it has that."""
        with fits.open(self.output) as file:
            if name not in file:
                return None
            pixels = self.geometry.pixels
            flat: Map = planes_of(file[name])[0].ravel()
            return flat if pixels is None else flat[pixels]

    def _bandpowers(self) -> "Spectra | None":
        if self.noise is None:
            return None
        for fit in ["r", None] if self.settings["field"] == "B" else [None]:
            try:
                return skysift.spectra(self.output, fit=fit)
            except (InputError, ImportError) as error:
                self.notes.append(f"There {'is no r' if fit else 'are no bandpowers'}: {error}")
        return None

    def _saved_weights(self) -> tuple[str, int] | None:
        """The file of weights that the run applied, if it did, and how many sets it holds."""
        for entry in self.settings["files"]:
            if h5py.is_hdf5(entry["path"]):
                with h5py.File(entry["path"]) as file:
                    if file.attrs.get("skysift_format") == "weights":
                        return entry["path"], len(file)
        return None

    def _repeat(self, case: Case, saved: tuple[str, int] | None) -> skysift.Estimate:
        """The run again, for its weights."""
        sky = case.sky
        weights = None if saved is None else Weights.load(saved[0], case.index % saved[1])
        if self.model is not None:
            return skysift.clean(sky, self.model, weights=weights)
        if weights is not None:
            return skysift.ilc(sky, weights=weights)
        keys = IlcOptions.__optional_keys__
        if not self.settings["textbook"]:
            keys -= {"bias_tolerance", "kernel_arcmin"}
        return skysift.ilc(sky, **{key: self.settings[key] for key in keys & set(self.settings)})

    def _inject(self) -> list[Json]:
        if self.settings["field"] == "QU":
            self.notes.append("The maps show Q. There is no injection test for the field QU.")
            return []
        for case, estimate in zip(self.cases, self.estimates, strict=True):
            difference = np.nanstd(inside(estimate._native.maps[0] - case.map, self.mask))
            if not difference <= 1e-2 * np.nanstd(inside(case.map, self.mask)):
                self.notes.append(
                    "There is no injection test: running the input again gave another map. Either "
                    "its files have changed, or the weights came from a prior or from other maps."
                )
                return []
        pairs = enumerate(zip(self.cases, self.estimates, strict=True))
        return [skysift.injection_test(case.sky, one, self.model, i) for i, (case, one) in pairs]

    def _plain(self, sky: Sky, estimate: skysift.Estimate) -> _core.Estimate | None:
        """The textbook ILC at the output's beam: of a whole patch, or in a sky's own domain."""
        fitted = estimate.weights._record.header["options"]
        options: dict[str, Any] = {key: fitted[key] for key in ("target", "field", "domain")}
        if self.patches:
            options["domain"] = "global"  # as `skysift evaluate` has it
        else:
            options["deproject"] = fitted["deproject"]
        try:
            plain = skysift.ilc(sky, textbook=True, **options)
            if plain.beam_arcmin != estimate.beam_arcmin:
                sky._native.beam = _core.Beam(estimate.beam_arcmin)
                plain = skysift.ilc(sky, textbook=True, **options)
        except InputError as error:
            self.notes.append(f"There is no textbook ILC to compare with: {error}")
            return None
        return plain._native

    def compare(self, first: str, second: str) -> Json:
        """The scores of one of each case's maps against another, by their names in Case."""
        pairs = [(getattr(case, first), getattr(case, second)) for case in self.cases]
        return self.score(pairs)

    def score(self, pairs: list[tuple[Map, Map]]) -> Json:
        """Inside the mask."""
        grid = self.geometry.grid
        return _core.summarise([_core.compare(grid, *pair, self.mask) for pair in pairs], [])

    def resolved(self, bands: Json) -> NDArray[np.bool_]:
        """The bands that hold some dozens of modes, and that the beam has not removed."""
        grid, beam, edges = self.geometry.grid, self.estimates[0].beam, np.array(bands["edges"])
        pixel = grid.pixel_window(len(beam) - 1)
        seen = (
            np.interp(centres(bands), range(len(beam)), beam * pixel, right=0) > 0.05 * beam.max()
        )
        share = 1 if self.mask is None else np.mean(self.mask > 0.5)
        modes = np.diff(edges**2) * len(self.cases) * share * area_of(self.geometry) / (4 * np.pi)
        return np.asarray(seen & (modes > 30))

    @cached_property
    def noise_bands(self) -> Json | None:
        """The scores of the noise against the textbook ILC's."""
        theirs = self.cases[0].plain_noise
        if self.noise is None or theirs is None:
            return None
        bands: Json = self.score([(self.noise, theirs)])["bands"]
        return bands

    @property
    def compared(self) -> bool:
        return all(case.plain is not None for case in self.cases)
