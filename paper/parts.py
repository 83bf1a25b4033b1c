"""The experiments. Each yields its tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import skies
from .lab import Lab, Method
from .tables import Columns, gain, table, transfer_change
from .tables import transfer as transfer_cell

GAIN = "gain over the ILC (patches that it is better on)"
TRANSFER = "transfer (in the band furthest from 1)"
TARGETS = {"cmb": "CMB", "y": "y"}
DUST = {"d1": "d1", "d4": "d4", "d5": "d5, approximate", "layered": "Layered, for d12"}


@dataclass(frozen=True)
class Inputs:
    pysm: Path | None
    refsky: Path | None


def linear(target: str) -> list[Method]:
    return [
        Method("ILC", target, "--domain global --textbook"),
        Method("HILC", target, "--domain harmonic --textbook"),
        Method("Default `ilc`", target),
    ]


def networks(lab: Lab, target: str, training: Path) -> list[Method]:
    unet = Method("", target, training=training, minutes=lab.size.unet_minutes)
    return [
        replace(unet, label="`direct`", recipe="direct"),
        replace(unet, label="`paper`", recipe="paper"),
        replace(unet, label="Default network", recipe="default", minutes=lab.size.default_minutes),
    ]


def d1_networks(lab: Lab, pysm: Path) -> list[Method]:
    return networks(lab, "cmb", skies.galactic_training(lab, pysm))


def extragalactic_columns(lab: Lab, targets: list[str], uses: list[str]) -> Columns:
    return {
        TARGETS[target] + ", with noise" * noisy: (
            linear(target) + networks(lab, target, skies.extragalactic(lab, noisy, "train")),
            [skies.extragalactic(lab, noisy, use) for use in uses],
        )
        for noisy in (False, True)
        for target in targets
    }


def gain_and_transfer(lab: Lab, title: str, columns: Columns) -> Iterator[str]:
    kept = table(lab, f"{title}: {TRANSFER}", columns, transfer_cell)  # cleans twins together
    yield table(lab, f"{title}: {GAIN}", columns, gain)
    yield kept


def extragalactic(lab: Lab, inputs: Inputs) -> Iterator[str]:
    columns = extragalactic_columns(lab, list(TARGETS), ["test"])
    yield from gain_and_transfer(lab, "Extragalactic", columns)


def published(lab: Lab, inputs: Inputs) -> Iterator[str]:
    """The noiseless experiments alone, which hold the paper's main results."""
    assert inputs.pysm
    training, test = (skies.extragalactic(lab, False, use) for use in ("train", "test"))
    columns = {
        heading: (linear(target) + networks(lab, target, training), [test])
        for target, heading in TARGETS.items()
    }
    tests = {heading: skies.galactic_tests(lab, inputs.pysm, d) for d, heading in DUST.items()}
    methods = linear("cmb") + d1_networks(lab, inputs.pysm)
    yield from gain_and_transfer(lab, "Without noise", columns | {"B": (methods, tests["d1"])})
    dusts = {heading: (methods[2:], sets) for heading, sets in tests.items()}
    yield table(lab, f"Dust models: {GAIN}", dusts, gain)


def correlated(lab: Lab, inputs: Inputs) -> Iterator[str]:
    columns = extragalactic_columns(lab, ["y"], ["correlated"])
    yield table(lab, f"Correlations restored: {GAIN}", columns, gain)
    columns = extragalactic_columns(lab, ["y"], ["test", "correlated"])
    title = "Correlations restored: change in the transfer at ℓ = 3000"
    yield table(lab, title, columns, transfer_change)


def bmodes(lab: Lab, inputs: Inputs) -> Iterator[str]:
    assert inputs.pysm
    noisy = networks(lab, "cmb", skies.galactic_training(lab, inputs.pysm, noisy=True))
    columns = {
        heading: (linear("cmb") + methods, skies.galactic_tests(lab, inputs.pysm, "d1", noise))
        for heading, methods, noise in [
            ("B", d1_networks(lab, inputs.pysm), False),
            ("B, with noise", noisy, True),
        ]
    }
    yield from gain_and_transfer(lab, "B modes behind d1", columns)


def dust(lab: Lab, inputs: Inputs) -> Iterator[str]:
    assert inputs.pysm
    tests = {heading: skies.galactic_tests(lab, inputs.pysm, d) for d, heading in DUST.items()}
    varied = Method(
        "Default network, on varied dust",
        "cmb",
        recipe="default",
        training=skies.varied_dust_training(lab, inputs.pysm),
        minutes=lab.size.dust_minutes,
    )
    methods = [*linear("cmb")[1:], *d1_networks(lab, inputs.pysm)[1:], varied]
    everywhere = {heading: (methods, sets) for heading, sets in tests.items()}
    yield table(lab, f"Dust models, all latitudes: {GAIN}", everywhere, gain)
    training = skies.galactic_training(lab, inputs.pysm, high=True)
    methods = methods + [
        replace(method, label=method.label + ", trained above 25°")
        for method in networks(lab, "cmb", training)[1:]
    ]
    high = {heading: (methods, sets[:1]) for heading, sets in tests.items()}
    yield table(lab, f"Dust models, above 25°: {GAIN}", high, gain)


def transfer(lab: Lab, inputs: Inputs) -> Iterator[str]:
    """refsky's noisy maps have another beam than the paper's, so only matched skies serve there."""
    assert inputs.refsky
    training = skies.extragalactic(lab, False, "train")
    rows = [
        ("CMB", "extragalactic", "cmb", networks(lab, "cmb", training)),
        ("y", "extragalactic", "y", networks(lab, "y", training)),
        ("CMB, with noise", "extragalactic-noisy", "cmb", []),
        ("y, with noise", "extragalactic-noisy", "y", []),
        ("B", "bmode", "cmb", d1_networks(lab, inputs.pysm) if inputs.pysm else []),
    ]
    columns = {}
    for heading, name, target, trained in rows:
        patches = lab.refsky(inputs.refsky, name)
        matched = networks(lab, target, lab.without_truth(patches))[-1]
        matched = replace(matched, label="Default network, on matched skies")
        columns[heading] = ([*linear(target), *trained, matched], [patches])
    yield from gain_and_transfer(lab, "Tested on refsky", columns)
