import struct
import zlib

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from covdesc import MediaError, read_image
from covdesc.io import decoding
from covdesc.io.pictures import Pictures
from covdesc.io.resizing import resize
from tests import samples

PICTURE = samples.surface("coarse", 0)
DEEP = np.random.default_rng(0).integers(0, 65536, (9, 11, 3), np.uint16)


def test_pngsuite_reads_as_ffmpeg_reads_it(real_data):
    paths = sorted((real_data / "formats/pngsuite").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        with av.open(path) as container:
            frame = next(container.decode())
        deep = path.stem.endswith("16")
        plain = av.VideoFrame(frame.width, frame.height, frame.format.name)
        for source, target in zip(
            frame.planes, plain.planes, strict=True
        ):  # Shed the interlace flag.
            rows = len(bytes(source)) // source.line_size if source.line_size > 4 else 1
            lines = np.frombuffer(source, np.uint8).reshape(rows, -1)
            into = np.frombuffer(target, np.uint8).reshape(rows, -1)
            into[:, : lines.shape[1]] = lines[:, : into.shape[1]]
        rgba = plain.to_ndarray(format="rgba64le" if deep else "rgba") / (65535 if deep else 255)
        assert_allclose(
            read_image(path),
            rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:],
            atol=1e-6,
            err_msg=path.name,
        )


def test_real_exif_orientations_all_come_out_upright(real_data):
    first, *others = (
        read_image(path) for path in sorted((real_data / "formats/exif").glob("*.jpg"))
    )
    assert len(others) == 7
    assert all(abs(other - first).mean() < 0.02 for other in others)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(".jpg", "RGB"), (".png", "RGB"), (".tif", "RGB"), (".tif", "P"), (".webp", "RGB")],
)
def test_orientation_is_applied_once(tmp_path, orientation, suffix, mode):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[274] = orientation
    Image.fromarray(PICTURE).convert(mode).save(path, exif=exif)
    with path.open("rb") as file, Image.open(file) as image:
        expected = np.asarray(ImageOps.exif_transpose(image).convert("RGB")) / 255
        assert_allclose(read_image(image), expected, atol=1e-6)
    assert_allclose(read_image(path), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        *[
            (suffix, mode, {})
            for suffix in (".png", ".tif", ".bmp")
            for mode in ("1", "L", "P", "RGB")
        ],
        *[(".tif", "RGB", {"compression": how}) for how in ("tiff_lzw", "packbits", "jpeg")],
        (".tif", "1", {"compression": "group4"}),
        *[(suffix, "CMYK", {}) for suffix in (".tif", ".jpg")],
        *[(".pgm", "L", {}), (".ppm", "RGB", {}), (".gif", "P", {}), (".webp", "RGB", {})],
    ],
)
def test_common_files_read_as_pillow_shows_them(tmp_path, suffix, mode, options):
    Image.fromarray(PICTURE).convert(mode).save(path := tmp_path / f"a{suffix}", **options)
    with Image.open(path) as image:
        assert_allclose(read_image(path), np.asarray(image.convert("RGB")) / 255, atol=1e-6)


def write_pnm(path, pixels):
    mark = b"P6" if pixels.ndim == 3 else b"P5"
    path.write_bytes(
        b"%s\n%d %d\n65535\n" % (mark, *pixels.shape[1::-1]) + pixels.astype(">u2").tobytes()
    )


WRITERS = {
    "a.png": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(pixels.copy())),
    "a.tif": lambda path, pixels: tifffile.imwrite(path, pixels, compression="lzw", byteorder=">"),
    "float.tif": lambda path, pixels: tifffile.imwrite(
        path, pixels / 65535, photometric="rgb" if pixels.ndim == 3 else None
    ),
    "a.pnm": write_pnm,
    "a.npy": np.save,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("pixels", [DEEP, np.array([[0, 255, 256, 32768, 65535]], np.uint16)])
def test_sixteen_bits_are_kept(tmp_path, name, pixels):
    WRITERS[name](tmp_path / name, pixels)
    assert_array_equal(
        np.rint(read_image(tmp_path / name) * 65535), np.atleast_3d(pixels) + np.zeros(3)
    )


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_colour_under_transparent_pixels_has_no_effect(tmp_path, suffix):
    rgba, found = np.dstack([PICTURE, np.where(PICTURE[..., 0] > 128, 255, 0).astype(np.uint8)]), []
    for hidden in 0, 200:
        rgba[rgba[..., 3] == 0, :3] = hidden
        Image.fromarray(rgba).save(tmp_path / f"a{suffix}", lossless=True, exact=True)
        found.append(Pictures(max_side=20).read(tmp_path / f"a{suffix}"))
    assert_array_equal(*found)


def test_heic_needs_its_extra(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(PICTURE)).save(path := tmp_path / "a.HEIC", quality=95)
    assert abs(read_image(path) - PICTURE / 255).mean() < 0.02
    monkeypatch.setattr(decoding, "_has_heif", lambda: False)
    with pytest.raises(MediaError, match=r"covdesc\[heif\]"):
        read_image(path)


@pytest.mark.parametrize("max_side", [0, 30])
def test_every_form_of_a_picture_gives_one_result(tmp_path, max_side):
    Image.fromarray(PICTURE).save(path := tmp_path / "a.png")
    reader = Pictures(max_side=max_side)
    for form in Image.fromarray(PICTURE), PICTURE, PICTURE.astype(np.uint16) * 257, PICTURE / 255:
        assert_allclose(reader.read(form), reader.read(path), atol=1e-6)
        assert reader.inspect(form).digest == reader.inspect(path).digest


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (PICTURE * 1.0, "white is unknown"),
        (PICTURE.astype(int), "white is unknown"),
        (PICTURE / 128 - 1, "white is unknown"),
        (np.moveaxis(PICTURE, 2, 0), "channels last"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.zeros((0, 4), np.uint8), "empty"),
        (np.zeros(5, np.uint8), "shape"),
    ],
)
def test_ambiguous_arrays_get_a_message(array, message):
    with pytest.raises(MediaError, match=message):
        read_image(array)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 14000, 14000, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"x"))
    tifffile.imwrite(tmp_path / "a.tif", shape=(14000, 14000), dtype=np.uint8)
    for name in "a.png", "a.tif":
        with pytest.raises(MediaError, match="178 megapixels"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".gif", ".webp", ".ppm"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_cut_off_files_are_named(tmp_path, suffix, share):
    Image.fromarray(PICTURE).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(MediaError, match=f"cut{suffix} is"):
        read_image(path)


@given(st.integers(1, 90), st.integers(1, 90))
def test_resizing_agrees_with_pillow(height, width):
    expected = Image.fromarray(PICTURE[..., 1].astype(np.float32)).resize(
        (width, height), Image.BILINEAR
    )
    assert_allclose(resize(PICTURE, height, width)[..., 1], expected, atol=1e-3)


def test_a_moving_png_is_not_cut_to_its_first_frame(tmp_path):
    first, second = Image.fromarray(PICTURE), Image.fromarray(255 - PICTURE)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with pytest.raises(MediaError, match="is a clip"):
        read_image(tmp_path / "a.png")


def test_a_fourth_byte_of_zeros_never_makes_a_white_page(tmp_path):
    rgbx = np.dstack([PICTURE, 0 * PICTURE[..., 0]])
    masks = struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    header = struct.pack("<IiiHHI", 108, 56, -48, 1, 32, 3).ljust(40, b"\0") + masks
    start = struct.pack("<2sI4xI", b"BM", 122 + rgbx.size, 122)
    (tmp_path / "a.bmp").write_bytes(start + header.ljust(108, b"\0") + rgbx.tobytes())
    assert_allclose(read_image(tmp_path / "a.bmp"), PICTURE / 255, atol=1e-6)
    with pytest.raises(MediaError, match="wholly transparent"):
        read_image(rgbx)


@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("brand", [b"avif", b"mif1"])
def test_avif_keeps_its_depth_under_either_brand(tmp_path, monkeypatch, bits, brand):
    monkeypatch.setattr(decoding, "_has_heif", lambda: False)
    dark = (DEEP >> 19 - bits).astype(np.uint8 if bits == 8 else np.uint16)
    content = imagecodecs.avif_encode(dark, level=100, bitspersample=bits)
    (tmp_path / "a.avif").write_bytes(content[:8] + brand + content[12:])
    assert_allclose(Pictures().read(tmp_path / "a.avif") * (2**bits - 1), dark, atol=1e-3)


@pytest.mark.parametrize(
    "suffix", [".jpg", ".png", ".tif", ".bmp", ".gif", ".webp", ".ppm", ".avif", ".npy"]
)
@pytest.mark.filterwarnings("ignore")
def test_any_damage_is_a_media_error(tmp_path, suffix):
    path, rng, refused = tmp_path / f"a{suffix}", np.random.default_rng(0), 0
    np.save(path, PICTURE) if suffix == ".npy" else Image.fromarray(PICTURE).save(path)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(150):
        damaged = content.copy()
        damaged[rng.integers(200, size=3)] = rng.integers(256, size=3)
        path.write_bytes(damaged)
        try:
            Pictures().pixels(path)
        except MediaError:
            refused += 1
    assert refused
