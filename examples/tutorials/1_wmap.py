"""The CMB from WMAP's five bands, read with healpy.

python 1_wmap.py DATA OUT.fits
DATA holds wmap9/ and planck/, with the files named below.
"""

import sys
from pathlib import Path

import healpy as hp

import skysift

data, output = Path(sys.argv[1]), sys.argv[2]

# These maps are all smoothed to one degree. healpy returns them in RING order.
channels = [
    skysift.Channel(
        hp.read_map(data / f"wmap9/wmap_band_smth_imap_r7_9yr_{band}_v5.fits"),
        name=band,
        freq_ghz=ghz,
        beam_arcmin=60,
        unit="mK_CMB",
        coordinates="galactic",
    )
    for band, ghz in {"K": 23, "Ka": 33, "Q": 41, "V": 61, "W": 94}.items()
]

# The mask says where the weights are fitted. The map still covers the whole sky.
mask = hp.read_map(data / "planck/com_mask_cutoff_0.9_nside_128.fits.gz")
sky = skysift.Sky(channels, mask=mask)
cmb = skysift.ilc(sky)
cmb.save(output)

# Planck's SMICA map, in uK, is an independent measurement of the same sky.
smica = hp.read_map(data / "planck/map_smica_nside_128.fits")
scores = skysift.evaluate(cmb, smica, mask=mask)
print(f"rms difference from SMICA: {scores['error']:.2f} {cmb.unit}")
print(f"slope against SMICA: {scores['slope']:.3f}")
