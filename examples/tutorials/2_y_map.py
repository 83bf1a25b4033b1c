"""A Compton y map with the CIB deprojected, and what that costs.

python 2_y_map.py
"""

import tempfile
from pathlib import Path

import skysift

# The CIB traces the haloes that make y, so whatever is left of it biases a y map.
SIMULATION = """
size = 128
pixel_arcmin = 2
instrument = "so_lat"
components = ["cmb", "tsz", "cib"]
correlated = true

[cib]
beta = 1.6
temperature = 12
"""
CIB = "cib:beta=1.6,T=12"

with tempfile.TemporaryDirectory() as folder:
    toml = Path(folder) / "simulation.toml"
    toml.write_text(SIMULATION)
    patch = skysift.simulate(toml)[0]

for name, nulled in {"plain": [], "deprojected": [CIB]}.items():
    y = skysift.ilc(patch.sky, target="y", deproject=nulled)
    error = skysift.evaluate(y, patch.truth["y"])["error"]
    # The weights tell how much of any spectrum gets through, band by band.
    leak = max(abs(response) for response in y.weights.response(CIB))
    print(f"{name} error in y: {error:.2e}")
    print(f"{name} largest response to the CIB: {leak:.2e}")
