"""Files as people have them."""

import csv

import h5py
import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from skies import (
    GHZ,
    Car,
    Flat,
    Healpix,
    foregrounds,
    jy_sr_per_uk_rj,
    read,
    rj_per_cmb,
    rms,
    textbook_weights,
    write_patches,
    write_toml,
)

import skysift as ss

GRID = Healpix(16)
WIDTHS = (600, 500, 400, 400, 300, 300)


def test_other_programs_files_read_as_they_do(lab, skysift, data):
    with (data / "formats" / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 22
    for row in rows:
        path = data / "formats" / row["file"]
        if row["kind"] == "alm":
            assert "a_lm" in skysift("info", path, status=2).stderr
            continue
        found = lab.info(path)
        if row["kind"] == "image":
            pixels = np.prod([int(side) for side in row["nside_or_shape"].split("x")[-2:]])
            corner = [float(row[f"{axis}_first_pixel_deg"]) for axis in ("lon", "lat")]
            assert found["first_pixel_deg"] == pytest.approx(corner, abs=1e-6), path.name
        else:
            pixels = 12 * int(row["nside_or_shape"]) ** 2
            assert found["grid"].split(", ")[1] == f"nside {row['nside_or_shape']}", path.name
        assert len(found["maps"]) == int(row["nfields"]), path.name
        assert found["unit"] == ("" if row["unit"] in ("-", "unknown") else row["unit"]), path.name
        assert found["first_map"]["pixels_with_data"] == pixels - int(row["nbad"]), path.name
        expected = pytest.approx(float(row["sum_good"]), rel=1e-6, abs=1e-9)
        assert found["first_map"]["sum"] == expected, path.name


def test_planck_maps_in_mixed_orderings_and_units(lab, data):
    files = [
        data / "planck" / f"HFI_SkyMap_{name}.fits"
        for name in ("100_128_R2.00_RING", "857_128_R2.00_NESTED")
    ]
    channels = [
        {"file": file, "freq_ghz": ghz, "beam_arcmin": 0}
        for file, ghz in zip(files, (100, 857), strict=True)
    ]
    sky = write_toml(lab.folder / "planck.toml", channels)
    found = lab.ilc(sky, "--domain", "global", "--textbook")
    to_uk = 1e6 / np.array([1, jy_sr_per_uk_rj(857) * rj_per_cmb(857)])
    assert rms(found - (lab.band_weights()[0] * to_uk) @ [read(file) for file in files]) < 0.01


def test_a_cube_of_channels(lab, data):
    cube = data / "planck_patches" / "patch0_9bands_K.fits"
    channels = [
        {"file": cube, "column": plane, "freq_ghz": ghz, "beam_arcmin": 0, "unit": "K"}
        for plane, ghz in enumerate((30, 44, 70, 100, 143, 217, 353, 545, 857))
    ]
    sky = write_toml(lab.folder / "cube.toml", channels)
    found = lab.ilc(sky, "--domain", "global", "--textbook")
    assert rms(found - 1e6 * np.tensordot(lab.band_weights()[0], read(cube), 1)) < 0.01
    del channels[0]["column"]
    assert "column = N" in lab.refusal(write_toml(sky, channels))


def test_maps_of_q_and_u_alone(lab, data):
    files = sorted((data / "pysm" / "d1s1_n128").glob("map_*_qu.fits"))[2::3]
    channels = [
        {"file": file, "freq_ghz": ghz, "beam_arcmin": 0}
        for file, ghz in zip(files, (93, 280), strict=True)
    ]
    sky = write_toml(lab.folder / "qu.toml", channels)
    found = ss.Sky.from_toml(sky, "B").maps(1)
    np.testing.assert_allclose([found["Q"], found["U"]], read(files[1]), rtol=1e-6)
    assert "--field E or B" in lab.refusal(sky)


def test_pysms_headers(lab, data):
    for path in (data / "pysm" / "benchmarks_n64").glob("[ds]1_*"):
        assert lab.info(path)["first_map"]["sum"] == pytest.approx(read(path)[0].sum(), rel=1e-6)


@pytest.fixture(scope="module")
def maps():
    maps = [70 * GRID.field(0, width) for width in WIDTHS] + foregrounds(GRID, fwhm=WIDTHS)
    return np.where(abs(GRID.latitude) < 8, np.nan, maps).astype(np.float32)


@pytest.mark.parametrize(
    "form",
    [
        {"nest": True},
        {"partial": True},
        {"nest": True, "partial": True},
        {"dtype": np.float64},
        {"fits_IDL": False},
        {"gzip": True},
    ],
    ids=" ".join,
)
def test_every_healpix_layout_gives_the_same_map(lab, maps, form):
    expected = lab.ilc(lab.sky(GRID, maps, fwhm=WIDTHS))
    form, each = dict(form), {}
    if form.pop("gzip", False):
        each = {2: {"file": "packed.fits.gz"}}
        GRID.write(lab.folder / "packed.fits.gz", maps[2])
    if form.get("nest"):
        maps = hp.reorder(maps, r2n=True)
    found = lab.ilc(lab.sky(GRID, maps, "other", fwhm=WIDTHS, write=form, each=each))
    np.testing.assert_array_equal(found, expected)


def test_units_in_the_header_give_the_same_map(lab, maps):
    expected = lab.ilc(lab.sky(GRID, maps, fwhm=WIDTHS))
    rj, jy = rj_per_cmb(GHZ), rj_per_cmb(GHZ) * jy_sr_per_uk_rj(GHZ)
    units = {"K_RJ": rj[0] / 1e6, "mK": 1e-3, "muK": 1, "K_CMB": 1e-6}
    units |= {"Jy/sr": jy[4], "MJy/sr": jy[5] / 1e6}
    sky = lab.sky(GRID, maps, fwhm=WIDTHS, each={i: {"unit": None} for i in range(6)})
    for i, (unit, factor) in enumerate(units.items()):
        GRID.write(lab.folder / f"sky{i}.fits", maps[i] * factor, column_units=unit)
    np.testing.assert_allclose(lab.ilc(sky), expected, atol=0.02)


@pytest.mark.parametrize(("channel", "unit"), [(2, "K_CMB"), (2, "mK"), (5, "MJy/sr"), (3, "nK")])
def test_a_unit_that_the_values_contradict_is_caught(lab, maps, channel, unit):
    message = lab.refusal(lab.sky(GRID, maps, fwhm=WIDTHS, each={channel: {"unit": unit}}))
    assert f"sky{channel}.fits" in message and "unit" in message


def test_columns_are_chosen_by_name_or_number(lab, maps):
    expected = lab.ilc(lab.sky(GRID, maps[2:4], ghz=GHZ[2:4]))
    GRID.write(lab.folder / "all.fits", maps, column_names=list("ABCDEF"))
    each = {0: {"file": "all.fits", "column": "c"}, 1: {"file": "all.fits", "column": 3}}
    np.testing.assert_array_equal(lab.ilc(lab.sky(GRID, maps, ghz=GHZ[2:4], each=each)), expected)
    each[1]["column"] = "G"
    assert "A B C D E F" in lab.refusal(lab.sky(GRID, maps, ghz=GHZ[2:4], each=each))


def test_a_partial_input_gives_a_partial_output_that_healpy_reads(lab, maps):
    seen = (GRID.latitude > 20) & (GRID.latitude < 70) & ((GRID.longitude + 60) % 360 < 120)
    sky = lab.sky(GRID, np.where(seen, maps, np.nan), write={"partial": True})
    found = lab.ilc(sky, "--domain", "global", "--textbook")
    assert fits.getval(lab.output, "INDXSCHM", 1) == "EXPLICIT"
    assert np.array_equal(np.isnan(found), ~seen)
    assert rms(found[seen] - lab.band_weights()[0] @ maps[:, seen]) < 1e-3


@pytest.mark.parametrize("grid", [Flat(32), Car(6, 20)], ids=["flat", "car"])
def test_tile_compressed_images_give_the_same_map_and_keep_their_wcs(lab, grid):
    maps = (70 * grid.field(0) + foregrounds(grid)).astype(np.float32)
    sky = lab.sky(grid, maps)
    expected = lab.ilc(sky)
    lossless = {"compression_type": "GZIP_1", "quantize_level": 0}
    for i, values in enumerate(maps):
        image = fits.CompImageHDU(values, grid.wcs.to_header(), **lossless)
        image.writeto(lab.folder / f"sky{i}.fits", overwrite=True)
    np.testing.assert_array_equal(lab.ilc(sky), expected)
    header = fits.getheader(lab.output)
    for key in ("CTYPE1", "CRPIX1", "CRVAL1", "CDELT1", "CRPIX2", "CDELT2"):
        assert header[key] == grid.wcs.to_header()[key]


def test_a_toml_from_windows_in_a_folder_with_accents(lab, maps):
    sky = lab.sky(GRID, maps)
    expected = lab.ilc(sky)
    folder = lab.folder / "données [1] 空"
    folder.mkdir()
    for i in range(6):
        (lab.folder / f"sky{i}.fits").rename(folder / f"sky{i}.fits")
    text = "# mes cartes, à 5°\n" + sky.read_text().replace("uK_CMB", "µK")
    (folder / "ciel.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(lab.ilc(folder / "ciel.toml"), expected)


def with_bandpass(lab, maps, text):
    (lab.folder / "band.txt").write_bytes(text.encode())
    keys = {"bandpass": "band.txt", "bandpass_weighting": "intensity"}
    return lab.sky(GRID, maps[2:4], ghz=GHZ[2:4], each={0: keys})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff90.5 0.5\r\n100 1\r\n110 0.25\r\n",
        "Band 3, 2019 campaign\n\nGHz,T\n90.5,0.5\n\n100,1\n110,0.25",
        "GHz;T\n90,5;0,5\n100;1\n110;0,25\n;\n",
        '"90.5"\t"0.5"\t0.1 # edge\n100\t1\t0.1\n1.1E+02\t2.5e-1\t0.1\n',
        "110 0.25\n100 1\n90.5 0.5\n",
        "# FLAG GHz T\nF 90.5 0.5\nT 100 1\nF 110 0.25\n",
        "error,Response,Frequency (MHz)\n0.1,0.5,90500\n0.1,1,100000\n0.2,0.25,110000\n",
        "|weight|freq|\n|double|double|\n|  |Hz|\n0.5 90.5e9\n1 1e11\n0.25 1.1e11\n",
        "# Transmission versus frequency\n90.5 0.5 0.1\n100 1 0.3\n110 0.25 0.2\n",
    ],
    ids=["windows", "titles", "decimal commas", "quotes and errors", "falling"]
    + ["words", "another order", "ipac", "prose"],
)
def test_text_tables_in_many_forms(lab, maps, text):
    expected = lab.info(with_bandpass(lab, maps, "90.5 0.5\n100 1\n110 0.25\n"))["y_response_uk"]
    assert lab.info(with_bandpass(lab, maps, text))["y_response_uk"] == expected


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("90 0.5\n100 nan\n110 0.5\n", "100 nan"),
        ("90 0.5\n100\n110 0.5\n", "'100'"),
        ("9e10 0.5\n1e11 1\n1.1e11 0.5\n", "GHz"),
        ("90 -3\n100 0\n110 -3\n", "dB"),
        ("200 0.5\n220 1\n240 0.5\n", "centred on 220"),
        ("90 n/a\n100 1\n110 0.5\n", "90 n/a"),
        ("90 0.5\n#VALUE! 1\n110 0.5\n", "#VALUE! 1"),
        ("0.4 90\n1 100\n0.5 110\n", "first column must be GHz"),
        ("", "no row"),
        ("90 0.5 not at all good\n100 1 good\n110 0.5 good\n", "not at all"),
        ("90 nan 0.1\n100 nan 0.2\n110 nan 0.1\n", "no row"),
    ],
)
def test_a_table_that_cannot_be_a_bandpass_is_refused(lab, maps, text, says):
    message = lab.refusal(with_bandpass(lab, maps, text))
    assert says in message and "band.txt" in message


@pytest.mark.parametrize(
    "form",
    [{"dtype": "f8"}, {"dtype": ">f4"}, {"compression": "gzip", "shuffle": True}],
    ids=["float64", "big-endian", "compressed"],
)
def test_every_patch_set_layout_gives_numpys_ilc(skysift, tmp_path, form):
    patches = write_patches(tmp_path / "set.h5", **form)
    skysift("ilc", patches, "-o", tmp_path / "out.h5", "--domain", "global", "--textbook")
    with h5py.File(tmp_path / "out.h5") as output, h5py.File(patches) as source:
        for found, maps in zip(output["map"], source["maps"], strict=True):
            maps = maps.reshape(len(GHZ), -1).astype(float)
            expected = textbook_weights(np.cov(maps), np.ones(len(GHZ))) @ maps
            assert rms(found.ravel() - expected) < 0.01


def test_a_saved_solution_has_the_documented_layout(lab, maps):
    lab.fit(lab.sky(GRID, maps), "--domain", "global", "--textbook")
    with h5py.File(lab.weights) as file:
        assert (file.attrs["skysift_format"], file.attrs["format_version"]) == ("weights", 3)
        assert set(file["0"].attrs) == {"header", "crc32"}
        np.testing.assert_array_equal(file["0/field0_band0"][0], lab.band_weights()[0])
