"""B modes behind Galactic dust: train a network, clean other skies, and check the signal.

python 3_b_modes.py [STEPS] [TRAINING_SKIES]
"""

import sys
import tempfile
from pathlib import Path

import skysift

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
count = int(sys.argv[2]) if len(sys.argv) > 2 else 256


def simulate(count, seed):
    with tempfile.TemporaryDirectory() as folder:
        toml = Path(folder) / "simulation.toml"
        toml.write_text(f"""
            count = {count}
            seed = {seed}
            field = "B"
            size = 32
            pixel_arcmin = 30
            instrument = "so_sat"
            components = ["cmb", "dust", "synchrotron"]
        """)
        return skysift.simulate(toml)


model = skysift.train(simulate(count, seed=1), field="B", steps=steps)

patches = list(simulate(8, seed=2))
cleaned = [skysift.clean(patch.sky, model) for patch in patches]
plain = [skysift.ilc(patch.sky, domain="global", textbook=True) for patch in patches]
scores = skysift.evaluate(cleaned, [patch.truth["cmb"] for patch in patches], baseline=plain)
print(f"gain over the textbook ILC: {scores['gain']:.2f}")

# The network never sees the signal, so one that is added to the maps comes through whole.
injected = skysift.injection_test(patches[0].sky, cleaned[0], model)
print(f"share of an injected signal that is kept: {injected['slope']:.4f}")
