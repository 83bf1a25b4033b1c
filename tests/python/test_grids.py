"""Channels with different pixels, frames and footprints."""

import resource

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from pixell import enmap
from skies import Car, Flat, Healpix, dust, gaussian_beam, limited, red_alm, rms

GHZ = (143, 353)
NO_DUST = ("--deproject", "dust")
POINTS = {"pixel_window": False}  # the maps here are sampled at points, unless a test averages them


def channel_alm(ghz, lmax):
    return red_alm(lmax, 0) + dust(ghz) * red_alm(lmax, 1)


@pytest.mark.parametrize("nside", [12, 33, 64, 256])
def test_healpix_transforms_are_accurate_at_any_nside(lab, nside):
    grid = Healpix(nside, lmax=3 * nside // 2)
    maps = [grid.synthesise(channel_alm(nu, grid.lmax)) for nu in GHZ]
    sky = lab.sky(grid, maps, ghz=GHZ, lmax=grid.lmax, write={"fits_IDL": False})
    found = lab.ilc(sky, "--domain", "global", *NO_DUST)
    unweighted = grid.synthesise(hp.map2alm(grid.field(0), grid.lmax, iter=0))
    assert rms(found - grid.field(0)) < 0.2 * rms(unweighted - grid.field(0))


def test_channels_may_differ_in_nside(lab):
    """Both channels are true averages over their pixels, and so is the answer."""
    dense, grids = Healpix(256), [Healpix(64), Healpix(32)]
    maps = [
        hp.ud_grade(dense.synthesise(channel_alm(nu, 40)), grid.nside)
        for nu, grid in zip(GHZ, grids, strict=True)
    ]
    found = lab.ilc(lab.sky(grids, maps, ghz=GHZ, lmax=40), *NO_DUST)
    assert rms(found - hp.ud_grade(dense.synthesise(red_alm(40, 0)), 64)) < 2e-3


@pytest.mark.parametrize("nside", [64, 128])
def test_computed_pixel_windows_equal_healpixs_tables(lab, data, nside):
    """A channel with a window is divided by it to match an output without one."""
    grids = [Healpix(2 * nside), Healpix(nside)]
    lmax = 2 * nside
    alm = red_alm(lmax, 0)
    maps = [grid.synthesise(alm) for grid in grids]
    sky = lab.sky(grids, maps, ghz=GHZ, lmax=lmax, each={0: POINTS})
    lab.ilc(sky, "--domain", "global", "--deproject", "1,0", "--alm", lab.folder / "alm.fits")
    found = hp.read_alm(lab.folder / "alm.fits").astype(complex)
    window = np.sqrt(hp.alm2cl(alm)[2:] / hp.alm2cl(found)[2:])
    table = fits.getdata(data / "instruments" / "pixel_windows" / f"pixel_window_n{nside:04}.fits")
    np.testing.assert_allclose(window, table["TEMPERATURE"].ravel()[2 : lmax + 1], rtol=1e-3)


@pytest.mark.parametrize("field", ["T", "B"])
@pytest.mark.parametrize(("letter", "name"), [("C", "equatorial"), ("E", "ecliptic")])
def test_frames_are_rotated_as_healpy_does_but_only_when_asked(lab, letter, name, field):
    grid = Healpix()
    first, second = ([channel_alm(nu, grid.lmax)] * 3 for nu in GHZ)
    second = hp.Rotator(coord=["G", letter]).rotate_alm(np.array(second))
    maps = [grid.synthesise(np.array(alm)) for alm in (first, second)]
    each = {0: {"coordinates": "galactic"}, 1: {"coordinates": name}}
    keys = {"ghz": GHZ, "each": each, "lmax": grid.lmax}
    assert "coordinates = " in lab.refusal(lab.sky(grid, maps, **keys))
    found = lab.ilc(lab.sky(grid, maps, coordinates="galactic", **keys), *NO_DUST, "--field", field)
    assert rms(found - grid.field(0)) < 1e-3
    assert fits.getval(lab.output, "COORDSYS", 1) == "G"


def test_healpix_of_unstated_frame_is_not_combined_with_car(lab):
    grids = [Car(), Healpix(16)]
    sky = lab.sky(grids, [grid.field(0) for grid in grids], ghz=GHZ)
    assert "not stated" in lab.refusal(sky)


class GroundAndSatellite:
    """A CAR strip in equatorial coordinates, and two coarser Galactic HEALPix channels."""

    ghz = (150, 143, 353)
    fwhm = (120, 240, 240)
    ground, satellite = Car(0.75, 90, [[-36, 60], [12, -60]]), Healpix(64, 90)

    def __init__(self):
        ell = np.arange(91)
        self.alm = [
            hp.almxfl(70 * channel_alm(nu, 90), gaussian_beam(width, ell))
            for nu, width in zip(self.ghz, self.fwhm, strict=True)
        ]
        to_galactic = hp.Rotator(coord="CG")
        self.from_space = [
            self.satellite.synthesise(to_galactic.rotate_alm(alm)) for alm in self.alm[1:]
        ]

    def error(self, lab, ground_map, **keys):
        galactic = POINTS | {"coordinates": "galactic"}
        rng = np.random.default_rng(0)
        maps = [m + 0.1 * rng.normal(size=m.shape) for m in (ground_map, *self.from_space)]
        sky = lab.sky(
            [self.ground, self.satellite, self.satellite],
            maps,
            ghz=self.ghz,
            fwhm=self.fwhm,
            each={0: POINTS | keys, 1: galactic, 2: galactic},
            coordinates="equatorial",
            beam_arcmin=180,
            lmax=90,
        )
        error = lab.ilc(sky, *NO_DUST) - 70 * self.ground.field(0, 180)
        assert enmap.read_map_geometry(str(lab.output))[1].wcs.compare(self.ground.wcs.wcs, 7, 1e-9)
        return rms(error[10:-10, 10:-10])


@pytest.fixture(scope="module")
def joint():
    return GroundAndSatellite()


def test_car_and_healpix_in_different_frames(lab, joint):
    assert joint.error(lab, joint.ground.synthesise(joint.alm[0])) < 1


def test_a_ground_maps_lost_large_scales_come_from_the_satellite(lab, joint):
    ell = np.arange(91)
    transfer = 1 - np.exp(-((ell / 20) ** 4))
    np.savetxt(lab.folder / "transfer.txt", np.c_[ell, transfer])
    filtered = joint.ground.synthesise(hp.almxfl(joint.alm[0], transfer))
    assert joint.error(lab, filtered, transfer="transfer.txt") < 1


def test_a_fourier_cut_keeps_ground_pickup_out(lab, joint):
    clean = joint.ground.synthesise(joint.alm[0])
    stripes = 300 * np.random.default_rng(1).normal(size=(len(clean), 1))
    assert joint.error(lab, clean + stripes, fourier_cut=[5, 0]) < 0.005 * rms(stripes)


class Disc:
    """The HEALPix pixels within half a degree of a point, in a partial file."""

    def __init__(self, nside, centre):
        self.nside = nside
        self.pixels = hp.query_disc(nside, centre, np.radians(0.5))

    def write(self, path, values):
        pixels = fits.Column("PIXEL", "K", array=self.pixels)
        table = fits.BinTableHDU.from_columns([pixels, fits.Column("T", "E", array=values)])
        table.header.update(NSIDE=self.nside, ORDERING="RING", INDXSCHM="EXPLICIT")
        table.writeto(path)

    def read(self, path):
        table = fits.getdata(path)
        order = np.argsort(table["PIXEL"])
        assert np.array_equal(table["PIXEL"][order], self.pixels)
        return table["MAP"][order]


def test_a_small_partial_map_is_not_expanded_to_the_sphere(skysift, lab):
    disc = Disc(4096, hp.ang2vec(1.2, 0))  # 800 MB for one whole map
    cmb, thermal = np.random.default_rng(0).normal(size=(2, len(disc.pixels)))
    sky = lab.sky(disc, [cmb + dust(nu) * thermal for nu in GHZ], ghz=GHZ)
    options = ("--domain", "global", "--threads", 1, *NO_DUST)
    skysift("ilc", sky, "-o", lab.output, *options, **limited(resource.RLIMIT_DATA, 600 << 20))
    assert rms(disc.read(lab.output) - cmb) < 1e-5


@pytest.mark.parametrize("colatitude", [1.2, 0.002])
def test_a_small_field_matches_its_beams_in_little_memory(skysift, lab, colatitude):
    centre = hp.ang2vec(colatitude, 0)
    disc = Disc(8192, centre)  # whose spherical harmonics would take 2 GB for each channel
    places = np.transpose(hp.pix2vec(disc.nside, disc.pixels))

    def waves(seed, fwhm):
        rng = np.random.default_rng(seed)
        k = np.cross(rng.normal(0, 2000, (100, 3)), centre)
        beam = gaussian_beam(fwhm, np.linalg.norm(k, axis=1))
        return np.cos(places @ k.T + rng.uniform(0, 7, 100)) @ beam

    widths = (2.5, 1.5)
    maps = [waves(0, w) + dust(nu) * waves(1, w) for nu, w in zip(GHZ, widths, strict=True)]
    sky = lab.sky(disc, maps, ghz=GHZ, fwhm=widths, beam_arcmin=3)
    options = ("--threads", 1, *NO_DUST)
    skysift("ilc", sky, "-o", lab.output, *options, **limited(resource.RLIMIT_DATA, 200 << 20))
    inside = places @ centre > np.cos(np.radians(0.35))
    expected = waves(0, 3)
    assert rms((disc.read(lab.output) - expected)[inside]) < 0.005 * rms(expected)


def test_flat_images_must_share_their_pixels_and_place(lab):
    here, coarse, there = Flat(32), Flat(32, arcmin=5), Flat(32)
    there.wcs.wcs.crval = [10, 0]
    maps = [here.field(0), here.field(1)]
    assert "sky1.fits" in lab.refusal(lab.sky([here, coarse], maps, ghz=GHZ))
    assert "does not lie where" in lab.refusal(lab.sky([here, there], maps, ghz=GHZ))


def test_a_mask_may_have_other_pixels_and_another_frame(lab):
    grid, coarse = Healpix(), Healpix(16)
    rng = np.random.default_rng(0)
    spoilt = grid.latitude < -20
    maps = rng.normal(size=(2, spoilt.size)) * [1 + 30 * spoilt, 2 + 0 * spoilt]
    _, latitude = hp.Rotator(coord="CG")(coarse.longitude, coarse.latitude, lonlat=True)
    coarse.write(lab.folder / "mask.fits", (latitude > -10) * 1.0, coord="C")
    sky = lab.sky(grid, maps, ghz=GHZ, write={"coord": "G"}, mask="mask.fits")
    lab.ilc(sky, "--domain", "global", "--textbook")
    np.testing.assert_allclose(lab.band_weights()[0], [0.8, 0.2], atol=0.02)
