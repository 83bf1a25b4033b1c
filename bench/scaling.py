"""How the cost of `ilc` grows with bands, channels and area."""

from argparse import Namespace
from pathlib import Path

import healpy as hp
import numpy as np
from astropy.io import fits
from measure import Cost, channels, simulate, timed
from pixell import enmap
from scipy.ndimage import gaussian_filter
from sphere import PLANCK_GHZ, PLANCK_NOISE, with_keys


def ilc(sky: Path, *options: str) -> Cost:
    return timed("skysift", "ilc", sky, "-o", sky.with_name("map.fits"), *options)


def listed(folder: Path, ghz: list[float], fwhm_arcmin: list[float]) -> Path:
    """A sky of the files 0.fits, 1.fits and so on."""
    tables = [
        f'[[channel]]\nfile = "{i}.fits"\nunit = "uK_CMB"\nfreq_ghz = {nu}\nbeam_arcmin = {fwhm}\n'
        for i, (nu, fwhm) in enumerate(zip(ghz, fwhm_arcmin, strict=True))
    ]
    (folder / "sky.toml").write_text("".join(tables))
    return folder / "sky.toml"


def growth(args: Namespace) -> None:
    """Seven channels in 50 and 95 top hats; and 22 and 64 channels in the default needlets."""
    seven = channels(PLANCK_GHZ[:7], [40] * 7, PLANCK_NOISE[:7])
    simulated = simulate(args.folder, "seven", f"nside = 128\nbeam_arcmin = 40\n{seven}")
    for bands in (50, 95):
        edges = np.linspace(0, 256, bands + 1)[1:-1].round().tolist()
        sky = with_keys(simulated, "", f"[needlets]\nedges = {edges}")
        print(f"{bands} bands: {ilc(sky, '--domain', 'harmonic')}")
    for count in (22, 64):
        many = channels(np.geomspace(30, 600, count).round(1).tolist(), [80] * count, [20] * count)
        sky = simulate(args.folder, f"channels_{count}", f"nside = 64\nbeam_arcmin = 80\n{many}")
        print(f"{count} channels: {ilc(sky)}")


def field(args: Namespace) -> None:
    """Four channels of noise with unequal beams, on discs of HEALPix pixels at nside 8192."""
    rng = np.random.default_rng(0)
    for degrees in (0.5, 2):
        folder = args.folder / f"disc_{degrees}"
        folder.mkdir(exist_ok=True)
        pixels = hp.query_disc(8192, hp.ang2vec(1.2, 1), np.radians(degrees))
        for i in range(4):
            values = fits.Column("T", "E", array=rng.normal(0, 30, len(pixels)))
            table = fits.BinTableHDU.from_columns([fits.Column("PIXEL", "K", array=pixels), values])
            table.header.update(NSIDE=8192, ORDERING="RING", INDXSCHM="EXPLICIT")
            table.writeto(folder / f"{i}.fits", overwrite=True)
        sky = listed(folder, [93, 145, 225, 280], [2.2, 1.4, 1.0, 0.9])
        print(f"{len(pixels)} pixels: {ilc(sky)}")


def wide(args: Namespace) -> None:
    """Eight CAR channels with point sources on 10,300 square degrees, at 4 and 2 arcmin."""
    rng = np.random.default_rng(0)
    ghz, beams = [90, 100, 143, 150, 217, 220, 353, 545], [2.1, 9.7, 7.2, 1.4, 4.9, 1.0, 4.9, 4.7]
    for arcmin in (4, 2):
        folder = args.folder / f"car_{arcmin}"
        folder.mkdir(exist_ok=True)
        whole = enmap.fullsky_geometry(res=np.radians(arcmin / 60))
        shape, wcs = enmap.subgeo(*whole, box=np.radians([[-60, 75], [20, -74]]))
        cmb = gaussian_filter(rng.normal(0, 1000, shape), 4)
        sources = 1e5 * (rng.random(shape) < 1e-5)
        for i, (nu, beam) in enumerate(zip(ghz, beams, strict=True)):
            image = gaussian_filter(cmb + sources * (90 / nu) ** 2, beam / 2.355)
            image += rng.normal(0, 10, shape)
            fits.writeto(folder / f"{i}.fits", image.astype("f4"), wcs.to_header(), overwrite=True)
        sky = listed(folder, ghz, [arcmin * beam for beam in beams])
        sky.write_text(f"beam_arcmin = {1.6 * arcmin}\n{sky.read_text()}")
        print(f"{arcmin} arcmin, {cmb.size} pixels: {ilc(sky)}", flush=True)
