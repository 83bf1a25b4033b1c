"""Files in the forms that the archives of Planck, WMAP, ACT and SPT give them."""

import tomllib

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from pixell import curvedsky, enmap
from skies import Car, Flat, Healpix, gaussian_beam, red_alm, rj_per_cmb, rms, tsz, write_toml

import skysift as ss

GRID = Healpix(2)
ELL = np.arange(400)
GHZ = np.linspace(80, 120, 41)
PASSED = np.exp(-(((GHZ - 103) / 12) ** 4))
PER_CM = 29.9792458


def table(name, **columns):
    """A FITS table. A column is its values, or those and its unit."""
    pairs = {k: v if isinstance(v, tuple) else (v, None) for k, v in columns.items()}
    made = [
        fits.Column(
            k, f"{np.size(v[0])}{'A' if np.asarray(v).dtype.kind == 'U' else 'D'}", u, array=v
        )
        for k, (v, u) in pairs.items()
    ]
    return fits.BinTableHDU.from_columns(made, name=name)


def save(path, *hdus):
    first = [] if isinstance(hdus[0], fits.PrimaryHDU) else [fits.PrimaryHDU()]
    fits.HDUList([*first, *hdus]).writeto(path, overwrite=True)


def sky_of(folder, keys, **top):
    """A sky whose two channels have these keys."""
    GRID.write(folder / "map.fits", [GRID.field(seed) for seed in range(3)])
    usual = {"file": "map.fits", "freq_ghz": 100, "unit": "uK"}
    usual["beam_arcmin"] = None if "beam" in keys else 0
    return write_toml(folder / "sky.toml", [usual | keys] * 2, **top)


def y_response(folder, **keys):
    return ss.Sky.from_toml(sky_of(folder, keys)).response("y")[0]


def expected_y(weighting, ghz=GHZ):
    weight = PASSED * rj_per_cmb(ghz) * (ghz**2 if weighting == "intensity" else 1)
    return pytest.approx(np.trapezoid(weight * tsz(ghz), ghz) / np.trapezoid(weight, ghz), rel=1e-7)


def beam_width(folder, field="T", **keys):
    sky = ss.Sky.from_toml(sky_of(folder, keys), field)
    return sky._native.channels[0].beam.fwhm_arcmin


def test_healpix_beams_have_a_column_for_each_field(tmp_path):
    hp.write_cl(tmp_path / "beam.fits", [gaussian_beam(width, ELL) for width in (60, 70, 80)])
    assert beam_width(tmp_path, beam="beam.fits") == pytest.approx(60)
    assert beam_width(tmp_path, "B", beam="beam.fits") == pytest.approx(70)
    assert beam_width(tmp_path, beam="beam.fits", beam_column="curl") == pytest.approx(80)


def test_plancks_window_functions_are_squares_in_one_row(tmp_path):
    t, e = ([gaussian_beam(width, ELL) ** 2] for width in (60, 70))
    leak = [1e-4 * t[0]]
    save(tmp_path / "wl.fits", table("TT", TT_2_TT=t), table("EE", EE_2_TT=leak, EE_2_EE=e))
    assert beam_width(tmp_path, beam="wl.fits") == pytest.approx(60)
    assert beam_width(tmp_path, "E", beam="wl.fits") == pytest.approx(70)


def test_an_outputs_beam_serves_as_a_beam(lab):
    grid = Healpix(16)
    lab.ilc(lab.sky(grid, [grid.field(0), grid.field(1)], ghz=(90, 150), fwhm=500))
    assert beam_width(lab.folder, beam="out.fits") == pytest.approx(500)


def test_a_text_beam_with_its_columns_in_another_order(tmp_path):
    rows = np.c_[0.01 + 0 * ELL, gaussian_beam(60, ELL), ELL][2:]
    np.savetxt(tmp_path / "beam.txt", rows, header="sigma B_ell ell")
    assert beam_width(tmp_path, beam="beam.txt") == pytest.approx(60)


@pytest.mark.parametrize("header", ["ell 90GHz 150GHz", "ell beam_90 beam_150", ""])
def test_a_table_of_several_bands_needs_a_column(tmp_path, header):
    ell = np.arange(2000)
    beams = [hp.gauss_beam(np.radians(width / 60), ell[-1]) for width in (17, 12)]
    np.savetxt(tmp_path / "beams.txt", np.c_[ell, *beams], header=header)
    with pytest.raises(ss.InputError, match="choose one with beam_column"):
        beam_width(tmp_path, beam="beams.txt")
    assert beam_width(tmp_path, beam="beams.txt", beam_column=2) == pytest.approx(12)
    np.savetxt(tmp_path / "bands.txt", np.c_[GHZ, PASSED[::-1] ** 4, PASSED])
    keys = {"bandpass": "bands.txt", "instrument": "spt"}
    with pytest.raises(ss.InputError, match="choose one with bandpass_column"):
        y_response(tmp_path, **keys)
    assert y_response(tmp_path, bandpass_column=2, **keys) == expected_y("intensity")


@pytest.mark.parametrize(("last", "header"), [(2, ""), (600, "radius amplitude")])
def test_a_radial_profile_is_not_taken_for_a_beam(tmp_path, last, header):
    radius = np.linspace(0, last, 200)
    np.savetxt(tmp_path / "profile.txt", np.c_[radius, np.exp(-10 * radius / last)], header=header)
    with pytest.raises(ss.InputError, match="not of multipoles"):
        beam_width(tmp_path, beam="profile.txt")


def test_plancks_instrument_model(tmp_path):
    flags = np.array(["F"] * len(GHZ))
    save(
        tmp_path / "rimo.fits",
        table("FREQUENCY_MAP_PARAMETERS", FWHM=[33.0, 9.7]),
        table("BANDPASS_070-18M", WAVENUMBER=(0.69 * GHZ, "GHz"), TRANSMISSION=PASSED),
        table("BANDPASS_070", WAVENUMBER=(0.7 * GHZ, "GHz"), TRANSMISSION=PASSED),
        table("BANDPASS_F100", WAVENUMBER=(GHZ / PER_CM, "1/cm"), FLAG=flags, TRANSMISSION=PASSED),
        table("BEAMWF_070X100", BL=gaussian_beam(50, ELL)),
        table("BEAMWF_070X070", BL=gaussian_beam(60, ELL)),
        table("BEAMWF_100X100", NOMINAL=[gaussian_beam(40, ELL)], EIGEN_1=[0.0 * ELL]),
    )
    assert y_response(tmp_path, bandpass="rimo.fits") == expected_y("intensity")
    assert y_response(tmp_path, bandpass="rimo.fits", freq_ghz=70) == expected_y("rj", 0.7 * GHZ)
    horn = {"bandpass_table": "bandpass_070-18m", "freq_ghz": None}
    assert y_response(tmp_path, bandpass="rimo.fits", **horn) == expected_y("rj", 0.69 * GHZ)
    assert beam_width(tmp_path, beam="rimo.fits", freq_ghz=70.4) == pytest.approx(60)
    assert beam_width(tmp_path, beam="rimo.fits") == pytest.approx(40)
    with pytest.raises(ss.InputError, match="bandpass_table: BANDPASS_070-18M, BANDPASS_070, B"):
        y_response(tmp_path, bandpass="rimo.fits", freq_ghz=None)


def test_acts_file_of_passbands(tmp_path):
    with h5py.File(tmp_path / "bands.h5", "w") as file:
        for name, scale in (("PA5_f090", 1), ("PA5_f150", 1.5)):
            file.create_group(name).update(
                frequencies=scale * np.r_[10, GHZ, 300],
                mean_band=np.r_[0.1, PASSED, 0.1],
                integration_bounds=[70 * scale, 130 * scale],
            )
    assert y_response(tmp_path, bandpass="bands.h5", bandpass_table="pa5_f090") == expected_y("rj")


@pytest.mark.parametrize(
    ("title", "axis", "ghz"),
    [
        ("WAVENUMBER[cm-1] T", GHZ / PER_CM, None),
        ("wavelength [mm], T", 10 * PER_CM / GHZ, None),
        ("nu_THz T", GHZ / 1e3, None),
        ("WAVENUMBER TRANSMISSION", GHZ / PER_CM, 100),
        ("WAVENUMBER TRANSMISSION", GHZ, 100),  # as LFI has it
        ("the 100 GHz band, against 1/cm", GHZ / PER_CM, 100),
    ],
)
def test_a_bandpass_is_read_in_the_unit_that_it_states(tmp_path, title, axis, ghz):
    np.savetxt(tmp_path / "band.txt", np.c_[axis, PASSED], header=title)
    keys = {"bandpass": "band.txt", "bandpass_weighting": "intensity"}
    assert y_response(tmp_path, freq_ghz=ghz, **keys) == expected_y("intensity")
    if ghz:
        with pytest.raises(ss.InputError, match="band.txt: the unit .* freq_ghz"):
            y_response(tmp_path, freq_ghz=None, **keys)


@pytest.mark.parametrize(
    ("name", "header", "keys", "weighting"),
    [
        ("band.txt", "", {"bandpass_weighting": "RJ"}, "rj"),
        ("band.txt", 'bandpass_weighting = "rj"', {}, "rj"),
        ("band.txt", "", {"instrument": "wmap"}, "rj"),
        ("band.txt", "", {"instrument": "planck"}, "intensity"),
        ("band.txt", "", {"instrument": "wmap", "bandpass_weighting": "intensity"}, "intensity"),
        ("PA5_avg_passband_f090.txt", "", {"instrument": "act"}, "rj"),
        ("passband_dr6_pa5_f090.dat", "", {"instrument": "act"}, "intensity"),
        ("band.txt", "", {"instrument": "act"}, None),
        ("band.txt", "", {}, None),
    ],
)
def test_the_weighting_of_a_bandpass_must_be_known(tmp_path, name, header, keys, weighting):
    np.savetxt(tmp_path / name, np.c_[GHZ, PASSED], header=header)
    if weighting:
        assert y_response(tmp_path, bandpass=name, **keys) == expected_y(weighting)
    else:
        with pytest.raises(ss.InputError, match='channel 1: .*add bandpass_weighting = "intens'):
            y_response(tmp_path, bandpass=name, **keys)


def test_python_needs_the_weighting_too():
    keys = {"bandpass": (GHZ, PASSED), "beam_arcmin": 0, "unit": "uK"}
    channel = ss.Channel(GRID.field(0), bandpass_weighting="rj", **keys)
    assert ss.Sky([channel] * 2).response("y")[0] == expected_y("rj")
    with pytest.raises(ss.InputError, match="bandpass_weighting"):
        ss.Channel(GRID.field(0), **keys)


FLAT = Flat(16)
TQU = np.random.default_rng(0).normal(size=(3, 16, 16)).astype("f4")


def image(values, wcs=FLAT.wcs, **cards):
    return fits.ImageHDU(values, fits.Header(dict(wcs.to_header() if wcs else {}) | cards))


def stokes(folder, *hdus, **keys):
    """T, Q and U as they are read from a file of these HDUs."""
    save(folder / "own.fits", *hdus)
    sky = sky_of(folder, {"file": "own.fits"} | keys)
    return np.array([ss.Sky.from_toml(sky, f).maps(0)[s] for f, s in ("TT", "BQ", "BU")])


def test_stokes_maps_in_images_of_their_own(tmp_path):
    by_card = [image(TQU[i], POLTYPE="TQU"[i]) for i in (2, 0, 1)]
    np.testing.assert_array_equal(stokes(tmp_path, *by_card), TQU)
    by_name = [image(TQU[i], None if i else FLAT.wcs, EXTNAME="IQU"[i]) for i in range(3)]
    primary = fits.PrimaryHDU(header=fits.Header({"POLCCONV": "IAU"}))
    np.testing.assert_array_equal(stokes(tmp_path, primary, *by_name), TQU * [[[1]], [[1]], [[-1]]])
    unnamed = [image(plane) for plane in TQU]
    np.testing.assert_array_equal(stokes(tmp_path, *unnamed, column=[0, 1, 2]), TQU)
    with pytest.raises(ss.InputError, match=r"column = \[Q, U]"):
        stokes(tmp_path, *unnamed)


def test_stokes_maps_in_healpix_tables_of_their_own(tmp_path):
    values = TQU.reshape(3, -1)[:, :48]
    names = ("TEMPERATURE", "Q_POLARISATION", "U_POLARISATION")
    hdus = [
        table(name, PIXEL=np.arange(48), SIGNAL=one, N_OBS=np.ones(48))
        for name, one in zip(names, values, strict=True)
    ]
    for hdu in hdus:
        hdu.header.update(NSIDE=2, ORDERING="RING", INDXSCHM="EXPLICIT")
    np.testing.assert_array_equal(stokes(tmp_path, *hdus), values)


@pytest.mark.filterwarnings("ignore:FITS file has stokes axis")
@pytest.mark.parametrize("cards", [{}, {"POLCCONV": "COSMO"}, {"CRVAL3": 3, "CDELT3": -1}])
def test_a_stokes_axis_is_read_as_pixell_reads_it(tmp_path, cards):
    axis = {"CTYPE3": "STOKES", "CRPIX3": 1, "CRVAL3": 1, "CDELT3": 1} | cards
    hdu = fits.PrimaryHDU(TQU, image(TQU, **axis).header)
    found = stokes(tmp_path, hdu)
    expected = enmap.read_map(str(tmp_path / "own.fits"))[:: axis["CDELT3"]]
    np.testing.assert_array_equal(found, expected)


def test_spt3gs_weights_are_undone(tmp_path):
    angles = np.random.default_rng(1).uniform(0, 2 * np.pi, (16, 16, 9))
    angles[0, 0] = 1  # seen at one angle only, which cannot part T from Q and U
    rows = np.stack([1 + 0 * angles, np.cos(angles), np.sin(angles)])
    weights = np.einsum("iyxs,jyxs->ijyx", rows, rows)
    weights[..., 0, 1] = 0
    cards = {"WEIGHTED": True, "MAPTYPE": "FLAT", "POLCCONV": "COSMO", "UNITS": "Tcmb"}
    products = np.einsum("ijyx,jyx->iyx", weights, TQU)
    hdus = [image(products[i], POLTYPE="TQU"[i], **cards) for i in range(3)]
    for i, j in zip(*np.triu_indices(3), strict=True):
        hdus.append(image(weights[i, j], WTYPE="TQU"[i] + "TQU"[j], ISWEIGHT=True, **cards))
    expected = TQU.copy()
    expected[:, 0, :2] = np.nan
    np.testing.assert_allclose(stokes(tmp_path, *hdus), expected, atol=1e-4)
    with pytest.raises(ss.InputError, match="WEIGHTED is true"):
        stokes(tmp_path, *hdus[:-1])

    save(tmp_path / "own.fits", image(TQU[0] * weights[0, 0], POLTYPE="T", **cards), hdus[3])
    keys = {"file": "own.fits", "unit": None, "hits_column": "TT"}
    channel = ss.Sky.from_toml(sky_of(tmp_path, keys))._native.channels[0]
    expected = np.where(weights[0, 0] > 0, TQU[0], np.nan)
    np.testing.assert_allclose(channel.maps.t, expected.ravel(), rtol=1e-6)
    np.testing.assert_allclose(channel.hits.values, weights[0, 0].ravel())
    assert channel.to_uk == pytest.approx(1000)


def projection(code, side, degrees, latitude, **cards):
    centre = {"CRPIX1": (side + 1) / 2, "CRPIX2": (side + 1) / 2, "CRVAL1": 0, "CRVAL2": latitude}
    axes = {"CTYPE1": f"RA---{code}", "CTYPE2": f"DEC--{code}"}
    return WCS(axes | centre | {"CDELT1": -degrees / side, "CDELT2": degrees / side} | cards)


@pytest.mark.parametrize(
    ("latitude", "cards"),
    [(-57.5, {}), (-90, {}), (40, {"CDELT1": 0.25}), (0, {"CROTA2": 30})],
    ids=["south", "pole", "mirrored", "turned"],
)
def test_q_and_u_about_the_meridians_give_no_b(lab, latitude, cards):
    wcs = projection("ZEA", 64, 16, latitude, **cards)
    where = np.radians(wcs.wcs_pix2world(*np.mgrid[:64, :64][::-1], 0))[::-1]
    e = hp.almxfl(red_alm(250, 0), gaussian_beam(70, ELL) * (ELL > 60))
    true_e, q, u = curvedsky.alm2map_pos(np.array([e, e, 0 * e]), where)
    noise = 1e-5 * np.random.default_rng(0).normal(size=(2, 2, 64, 64))
    maps = enmap.ndmap([q, u] + noise, wcs)
    for ghz, planes in zip((90, 150), maps, strict=True):
        save(lab.folder / f"{ghz}.fits", image(np.array(planes), wcs, FLATPOL=False))
    keys = {"beam_arcmin": 0, "unit": "uK"}
    channels = [{"file": f"{ghz}.fits", "freq_ghz": ghz} | keys for ghz in (90, 150)]
    sky, middle = write_toml(lab.folder / "sky.toml", channels), np.s_[12:-12, 12:-12]
    found_e, found_b = (lab.ilc(sky, "--field", field, "--domain", "global") for field in "EB")
    assert rms(found_b[middle]) < 0.02 * rms(true_e)
    assert np.polyfit(true_e[middle].ravel(), found_e[middle].ravel(), 1)[0] == pytest.approx(
        1, 0.02
    )

    in_memory = ss.Channel(maps[0], freq_ghz=90, flat_pol=False, **keys)._native.maps.u
    np.testing.assert_allclose(in_memory, ss.Sky.from_toml(sky, "B").maps(0)["U"].ravel(), 0, 1e-6)
    with pytest.raises(ss.InputError, match="flat_pol"):
        ss.Channel(maps[0], freq_ghz=90, **keys)
    fits.delval(lab.folder / "90.fits", "FLATPOL", ext=1)
    assert "flat_pol" in lab.refusal(sky, "--field", "B")


@pytest.mark.parametrize(
    ("code", "degrees", "flat"),
    [("TAN", 25, True), ("TAN", 30, False), ("ZEA", 60, True), ("ZEA", 90, False)]
    + [("CEA", 100, False), ("SFL", 60, False), ("AIT", 300, False)],
)
def test_an_image_that_is_too_wide_to_be_flat_is_refused(tmp_path, code, degrees, flat):
    save(tmp_path / "own.fits", image(TQU[0], projection(code, 16, degrees, 0)))
    sky = sky_of(tmp_path, {"file": "own.fits"}, assume_flat=not flat)
    assert "flat" in repr(ss.Sky.from_toml(sky))
    if not flat:
        with pytest.raises(ss.InputError, match="own.fits: the image is too wide"):
            ss.Sky.from_toml(sky_of(tmp_path, {"file": "own.fits"}))


def test_init_knows_the_satellites_files(lab, data):
    files = sorted(data.glob("wmap9/wmap_band*")) + sorted(data.glob("planck/HFI*"))
    mask = data / "planck/com_mask_cutoff_0.9_nside_128.fits.gz"
    sky = lab.folder / "sky.toml"
    lab.skysift("init", *files, mask, data / "formats/healpixjl_alm.fits", "-o", sky)
    assert "# FILL IN" not in sky.read_text() and 'alm.fits" is left out' in sky.read_text()
    assert tomllib.loads(sky.read_text())["mask"] == str(mask)
    found = lab.info(sky)
    assert found["freq_ghz"] == [23, 33, 41, 61, 94, 100, 857]
    assert found["channel_beam_arcmin"] == [60] * 5 + [9.66, 4.22]
    assert [one["gain_error"] for one in found["channels"]] == [0.005] * 5 + [0.002, 0.05]
    assert "exists already" in lab.skysift("init", *files, "-o", sky, status=2).stderr


def drafted(lab, grid, maps, tables=()):
    """The sky that init writes for these names, and the lines of its file."""
    for name in maps:
        grid.write(lab.folder / name, 10 + grid.field(0))
    for name in tables:
        np.savetxt(lab.folder / name, [[0, 1], [100, 0.9]])
    text = lab.skysift(
        "init", *sorted(path.name for path in lab.folder.iterdir()), cwd=lab.folder
    ).stdout
    return tomllib.loads(text), text


def test_init_sorts_a_folder_of_plancks_files(lab):
    hfi, lfi = "HFI_SkyMap_{}_2048_R3.01_{}.fits", "LFI_SkyMap_070_1024_R3.00_{}.fits"
    parts = ("full", "full-evenring", "full-oddring", "halfmission-1", "halfmission-2")
    maps = [hfi.format(100, part) for part in parts] + [hfi.format(143, part) for part in parts[:3]]
    maps += [lfi.format(part) for part in ("full", "full-ringhalf-1", "full-ringhalf-2")]
    maps += [f"npipe6v20{half}_217_map.fits" for half in ("", "A", "B")]
    masks = ["HFI_Mask_GalPlane-apo0_2048_R2.00.fits", "HFI_Mask_PointSrc_2048_R2.00.fits"]
    beams = [f"Bl_T_R3.01_fullsky_{pair}.fits" for pair in ("100x100", "100x143", "100hm1x100hm2")]
    for name in beams:
        hp.write_cl(lab.folder / name, hp.gauss_beam(0.003, 500))
    columns = [
        fits.Column("WAVENUMBER", "E", "cm-1", array=[3, 3.3, 3.6]),
        fits.Column("TRANSMISSION", "E", array=[1, 1, 1]),
    ]
    fits.BinTableHDU.from_columns(columns, name="BANDPASS_F100").writeto(
        lab.folder / "HFI_RIMO_R3.00.fits"
    )
    sky, text = drafted(lab, Healpix(4), maps + masks)
    channels = sky["channel"]
    assert [one["freq_ghz"] for one in channels] == [70.4, 100, 143, 217]
    assert [one["splits"] for one in channels] == [maps[9:11], maps[3:5], maps[6:8], maps[12:]]
    assert [one.get("beam") for one in channels] == [None, beams[0], None, None]
    assert [one.get("bandpass") for one in channels] == [None, "HFI_RIMO_R3.00.fits", None, None]
    assert [sky["mask"], sky["inpaint"]] == masks and "# CHECK" not in text
    with pytest.raises(ss.InputError, match="no table of a beam"):
        ss.Sky.from_toml(sky_of(lab.folder, {"beam_arcmin": None, "beam": "HFI_RIMO_R3.00.fits"}))


def test_init_keeps_acts_maps_apart_from_those_without_sources(lab):
    stem = "act_dr6.02_std_AA_night_{}_4way_{}_{}.fits"
    kinds, sets = ("map", "map_srcfree", "xlink", "ivar"), ("coadd", "set0", "set1")
    maps = [stem.format("pa5_f090", part, kind) for part in sets for kind in kinds]
    beams = [
        f"coadd_{array}_night_beam_tform_jitter_cmb.txt"
        for array in ("pa5_f090", "pa6_f090", "pa5_f150")
    ]
    sky, text = drafted(lab, Car(10, 10), maps, beams)
    assert [one["file"] for one in sky["channel"]] == maps[:2] and text.count("# CHECK") == 2
    for kind, channel in enumerate(sky["channel"]):
        assert channel["splits"] == maps[4 + kind :: 4]
        assert (channel["hits"], channel["beam"]) == (maps[3], beams[0])


def test_init_reads_ghz_in_a_name_and_finds_the_surveys_hits(lab):
    sky, _ = drafted(lab, Healpix(4), ["map_145GHz.fits", "map_r7_27.5_ghz.fits", "nhits.fits"])
    assert [one["freq_ghz"] for one in sky["channel"]] == [27.5, 145]
    assert sky["hits"] == "nhits.fits"


def test_init_gathers_a_channels_files_and_marks_what_it_does_not_know(lab):
    grid, stem = Car(10, 10), "act_dr6.02_std_AA_night_pa5_f{}_4way_{}.fits"
    parts = ("coadd_map", "coadd_ivar", "set0_map", "set1_map", "set0_ivar")
    names = [stem.format(band, part) for band in ("090", "150") for part in parts] + ["other.fits"]
    for name in names:
        grid.write(
            lab.folder / name, 10 + grid.field(0), {} if "other" in name else {"BUNIT": "uK"}
        )
    (lab.folder / "skies").mkdir()
    lab.skysift("init", *names, "-o", "skies/sky.toml", cwd=lab.folder)
    sky = lab.folder / "skies/sky.toml"
    _, second, other = tomllib.loads(sky.read_text())["channel"]
    assert (second["freq_ghz"], second["hits"]) == (150, "../" + names[6])
    assert second["splits"] == ["../" + name for name in names[7:9]]
    assert set(other) == {"file", "coordinates"} and sky.read_text().count("# FILL IN") == 3
    assert "channel 3: write freq_ghz" in lab.refusal(sky)
    sky.write_text(sky.read_text() + 'freq_ghz = 220\nbeam_arcmin = 1\nunit = "uK"\n')
    assert lab.info(sky)["freq_ghz"] == [98, 150, 220]
