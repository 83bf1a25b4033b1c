"""Writes the simulator's table of CMB spectra, from CAMB with Planck 2018's best fit.

Usage: ./run python tools/make_cmb_spectra.py
"""

from pathlib import Path

import camb
import numpy as np

TABLE = Path(__file__).parents[1] / "src/skysift/simulate/cmb_spectra.inc"
LMAX = 10000
TENSOR_LMAX = 1500


def multipoles():
    """Close enough for linear interpolation to follow the acoustic peaks."""
    steps = [(2, 12, 1), (12, 40, 4), (40, 2000, 15), (2000, 4000, 50), (4000, LMAX + 1, 250)]
    return np.concatenate([np.arange(*step) for step in steps])


def main():
    parameters = camb.set_params(
        H0=67.36,
        ombh2=0.02237,
        omch2=0.1200,
        tau=0.0544,
        As=2.1e-9,
        ns=0.9649,
        r=1,
        nt=0,
        WantTensors=True,
        lmax=LMAX + 500,
        lens_potential_accuracy=4,
        max_l_tensor=TENSOR_LMAX,
        max_eta_k_tensor=3 * TENSOR_LMAX,
    )
    spectra = camb.get_results(parameters).get_cmb_power_spectra(CMB_unit="muK")
    lines = [
        f"// Made by tools/make_cmb_spectra.py with CAMB {camb.__version__}; do not edit.",
        "// ell, then D_ell in uK^2: lensed TT, EE, BB, TE, and tensor EE, BB for r = 1.",
    ]
    for ell in multipoles():
        row = [*spectra["lensed_scalar"][ell], *spectra["tensor"][ell, 1:3]]
        lines.append(f"{{{ell}, " + ", ".join(f"{value:.4g}" for value in row) + "},")
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
