import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from covdesc import MediaError, read_image
from covdesc.io.pictures import Pictures
from tests import samples

PICTURE = samples.surface("coarse", 0)
GREY = PICTURE[..., 0]
DEEP = np.random.default_rng(0).integers(0, 65536, (9, 11, 3), np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def assert_shows(path, expected, **settings):
    expected = np.atleast_3d(expected) / 255 + np.zeros(3)
    assert_allclose(read_image(path, settings=settings), expected, atol=1e-6)


def drop_tag(path, name):
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages.first.tags[name].offset
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack("<H", 65000))


def test_odd_tiffs(tmp_path):
    path, grey = tmp_path / "a.tif", DEEP[..., 0]
    tifffile.imwrite(path, np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate")
    assert_allclose(read_image(path), DEEP / 65535, atol=1e-7)
    tifffile.imwrite(path, grey, photometric="miniswhite")
    assert_allclose(read_image(path)[..., 0], 1 - grey / 65535, atol=1e-7)
    tifffile.imwrite(path, grey >> 4, bitspersample=12)
    assert_allclose(read_image(path)[..., 0], (grey >> 4) / 4095, atol=1e-5)


def test_a_multi_page_tiff_is_never_cut_silently(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "stack.tif", np.moveaxis(PICTURE, 2, 0), photometric="minisblack"
    )
    with pytest.raises(MediaError, match=r"stack\.tif has 3 pages"):
        read_image(path)
    with Image.open(path) as image, pytest.raises(MediaError, match="3 pages"):
        read_image(image)
    assert_allclose(Pictures(page=2).read(path)[..., 0], PICTURE[..., 2] / 255, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 256, 257])
def test_a_palette_of_8_or_16_bits(path, scale):
    table = np.random.default_rng(0).integers(256, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite(path, GREY, photometric="palette", colormap=table * scale)
    assert_shows(path, table.T[GREY])


@pytest.mark.parametrize("pixels", [GREY, PICTURE])
def test_a_missing_photometric_tag_inverts_nothing(path, pixels):
    tifffile.imwrite(path, pixels)
    drop_tag(path, "PhotometricInterpretation")
    assert_shows(path, pixels)


def test_a_fourth_sample_is_alpha_unless_a_tag_says_otherwise(path):
    rgba = np.dstack([PICTURE, np.where(GREY > 128, 255, 0).astype(np.uint8)])
    tifffile.imwrite(path, rgba, photometric="rgb", extrasamples=["unspecified"])
    assert_shows(path, PICTURE)
    drop_tag(path, "ExtraSamples")
    assert_shows(path, np.where(rgba[..., 3:], PICTURE, 255))


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("extra", "options"),
    [
        (PICTURE[::4, ::4], {"subfiletype": 1}),
        (PICTURE[::4, ::4], {}),
        (GREY > 128, {"subfiletype": 4, "photometric": "mask"}),
    ],
)
def test_thumbnails_and_masks_are_not_pages(path, extra, options, first):
    with tifffile.TiffWriter(path) as file:
        for pixels, tags in [(PICTURE, {}), (extra, options)][:: -1 if first else 1]:
            file.write(pixels, metadata=None, **tags)
    assert_shows(path, PICTURE)


def test_a_preview_never_stands_in_for_the_picture_behind_it(path):
    def write(pixels, photometric):
        with tifffile.TiffWriter(path) as file:
            file.write(PICTURE[::4, ::4], subfiletype=1, subifds=1)
            file.write(pixels, photometric=photometric)

    write(PICTURE, "rgb")
    assert_shows(path, PICTURE)
    write(GREY, "cfa")
    with pytest.raises(MediaError, match="raw file"):
        read_image(path)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"truncate": True},
        {"ome": True},
        {"volumetric": True, "tile": (16, 16, 16)},
    ],
)
def test_every_plane_of_a_stack_can_be_chosen(path, options):
    stack = np.array([GREY + k for k in range(5)], np.uint16) * 257
    tifffile.imwrite(path, stack, photometric="minisblack", **options)
    for page in range(5):
        assert_shows(path, GREY + page, page=page)
    for page in None, 5:
        with pytest.raises(MediaError, match="has 5 pages; choose one from 0 to 4"):
            read_image(path, settings={"page": page})


def test_one_slice_that_kept_its_stacks_description(path):
    tifffile.imwrite(path, GREY, description="ImageJ=1.53\nimages=40\nslices=40\n", metadata=None)
    assert_shows(path, GREY)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_signed_samples(path, photometric):
    signed = (GREY.astype(np.int16) - 128).astype(np.int8)
    tifffile.imwrite(path, signed, photometric=photometric)
    assert_shows(path, GREY if photometric == "minisblack" else 255 - GREY, black=-128, white=127)


def test_a_circular_chain_of_pages_ends(path):
    tifffile.imwrite(path, GREY, metadata=None)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 10 + 12 * content[8], 8)
    path.write_bytes(content)
    try:
        found = read_image(path)
    except MediaError as error:  # Older versions of tifffile refuse it; newer ones cut the chain.
        found = str(error)
    assert "damaged" in found if isinstance(found, str) else np.array_equal(found, read_image(GREY))


def test_colours_that_cannot_be_converted_are_refused_by_name(path):
    tifffile.imwrite(path, DEEP, photometric="cielab")
    with pytest.raises(MediaError, match="16-bit CIELAB"):
        read_image(path)
