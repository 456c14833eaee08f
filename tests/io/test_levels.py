"""The depth and range of pictures, and the advice that errors about them give."""

import json
import re

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import covdesc
from covdesc import MediaError
from covdesc.io.levels import bits_in_use, is_stretched_from_8_bits
from covdesc.io.pictures import Pictures
from tests import samples

GREY = samples.surface("coarse", 0)[..., 0]


def at_depth(picture, bits):
    return np.rint(picture * ((2**bits - 1) / 255)).astype(np.uint16)


def test_twelve_bits_in_sixteen_train_as_eight_do():
    (pictures, labels), (tests, _) = samples.surfaces(4), samples.surfaces(2, start=20)
    twelve = [np.rint(p * (4095 / 255)).astype(np.uint16) for p in pictures + tests]
    deep = covdesc.Classifier().fit(twelve[:12], labels)
    plain = covdesc.Classifier().fit(pictures, labels)
    assert deep.settings_["bits"] == 12
    assert_allclose(deep.transform(twelve[12:]), plain.transform(tests), atol=0.1)
    assert_allclose(plain.predict_proba(twelve[12:]), deep.predict_proba(tests), atol=0.05)


@given(
    st.sampled_from([None, 10, 12, 14, 16]),
    st.sampled_from([10, 12, 14, 16]),
    st.integers(0, 65535),
    st.booleans(),
)
def test_one_pixel_never_changes_the_gain(trained, bits, value, guess):
    reader, picture = Pictures(bits=trained, guess_bits=guess), at_depth(GREY, bits)
    stuck = picture.copy()
    stuck[0, 0] = value
    try:
        expected = reader.read(picture)
    except MediaError:
        with pytest.raises(MediaError, match="--set bits="):
            reader.read(stuck)
        return
    assert_array_equal(reader.read(stuck)[1:], expected[1:])
    assert reader.read(stuck).max() <= max(1, 4 * expected.max())


def test_stuck_pixels_do_not_decide_the_depth_of_a_training_set():
    pictures, labels = samples.surfaces(2)
    twelve = [at_depth(picture, 12) for picture in pictures]
    twelve[0][3, 4:6] = 65535
    assert covdesc.Classifier("object").fit(twelve, labels).settings_["bits"] == 12


def test_a_dead_column_and_bright_highlights_leave_the_gain():
    picture = at_depth(np.tile(GREY, (2, 2)), 12)
    expected, picture[:, 0] = picture / 4095, 65535
    assert_allclose(Pictures(bits=12).read(picture)[:, 1:, 0], expected[:, 1:], atol=1e-6)
    assert_allclose(Pictures(bits=14).read(at_depth(GREY, 15))[..., 0], GREY / 127.5, atol=1e-3)


@pytest.mark.parametrize(("trained", "bits"), [(None, 10), (None, 14), (10, 14), (12, 16)])
def test_an_ambiguous_depth_is_refused(trained, bits):
    with pytest.raises(MediaError, match=f"uses {bits} of its 16 bits.*--set bits={bits}"):
        Pictures(bits=trained).read(at_depth(GREY, bits) ^ 1)


def test_taking_a_picture_for_12_bit_is_said_once(model_file, caplog):
    covdesc.load(model_file).set_params(n_jobs=1).predict([at_depth(GREY, 12)] * 3)
    assert caplog.text.count("taken for 12-bit") == 1


FORMS = {
    "stack": lambda grey: np.array([grey] * 5),
    "float": lambda grey: grey.astype(np.float32) * 7,
    "int32": lambda grey: grey.astype(np.int32) * 100,
    "signed": lambda grey: grey.astype(np.int16) * 8 - 1000,
    "14-bit": lambda grey: at_depth(grey, 14),
}


def advised(message):
    return dict(re.findall(r"--set (\w+)=([^ ,]+)", message))


@pytest.fixture(params=FORMS)
def odd_file(request, tmp_path):
    grey = GREY.copy()
    grey[0, :2] = 0, 255
    tifffile.imwrite(path := tmp_path / "odd.tif", FORMS[request.param](grey))
    return path


@pytest.mark.parametrize("command", ["predict", "embed", "map", "detect"])
def test_the_advice_of_a_command_works(odd_file, model_file, tmp_path, run, command):
    words = {
        "predict": [model_file, odd_file, "--json"],
        "embed": [model_file, odd_file, "-o", tmp_path / "v.npz"],
        "map": [model_file, odd_file, "-o", tmp_path / "m.png"],
        "detect": [
            odd_file,
            odd_file,
            "--box",
            "9,8,24,24",
            "--json",
            "--draw",
            tmp_path / "d.png",
        ],
    }[command]
    settings = advised(run(command, *words).err)
    result = run(command, *words, *(f"--set={key}={value}" for key, value in settings.items()))
    assert result.status == 0
    if command == "detect":
        assert [json.loads(result.out)[0][axis] for axis in "xy"] == [9, 8]
    if command == "predict":
        assert settings
        assert json.loads(result.out)[0]["label"] == "coarse"


@pytest.mark.parametrize("recipe", ["object", "channels"])
def test_the_advice_works_in_python(odd_file, recipe):
    pictures, labels = samples.surfaces(2)
    model = covdesc.Classifier(recipe).fit(pictures, labels)
    settings = advised(next(model.iter_predict([odd_file])).error or "") or {"bits": 14}
    assert len(model.set_params(settings=settings).predict([odd_file])) == 1
    shown = covdesc.read_image(odd_file, settings=settings)
    assert_allclose(shown[1:, :, 0], GREY[1:] / 255, atol=1e-4)


def test_signed_pictures_train_with_white_alone():
    (pictures, labels), (tests, _) = samples.surfaces(3), samples.surfaces(1, start=20)
    signed = [picture.astype(np.int16) * 8 - 1020 for picture in pictures + tests]
    model = covdesc.Classifier("object", settings={"white": 1020}).fit(signed[:9], labels)
    plain = covdesc.Classifier("object").fit(pictures, labels)
    assert_allclose(model.transform(signed[9:]), plain.transform(tests), atol=1e-4)


def test_a_dark_template_is_read_at_the_gain_of_its_scene():
    scene = at_depth(np.tile(GREY, (2, 2)) // 4, 12)
    scene[60:] *= 4
    (match,) = covdesc.detect(scene[8:40, 10:42], scene, top=1, scales=[1])
    assert match.distance < 1e-3


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_the_depth_of_photographs_is_found_despite_stuck_pixels(bits):
    tiles, labels = samples.photographs(2)
    # Flip the low bit, or the 16-bit picture would be an 8-bit one that was stretched.
    deep = [at_depth(tile, bits) ^ 1 for tile in tiles]
    for picture in deep:
        picture[5, 7:10] = 65535
    reader = covdesc.Classifier("object").fit(deep, labels).model_.recipe.reader
    assert reader.bits == bits
    assert_allclose(reader.read(deep[0])[6:, :, 0], tiles[0][6:] / 255, atol=2e-3)


def test_a_few_stars_decide_the_depth_of_a_dark_photograph():
    sky = at_depth(data.hubble_deep_field()[:300, :300] // 2, 12)
    assert bits_in_use(sky // 4 * 3) == (10, 12)


@pytest.mark.parametrize("name", ["brick", "moon", "coffee", "hubble_deep_field"])
def test_only_a_photograph_that_was_stretched_from_8_bits_is_read_so(name):
    photograph = np.atleast_3d(getattr(data, name)())
    assert is_stretched_from_8_bits(photograph.astype(np.uint16) * 257)
    assert not any(is_stretched_from_8_bits(at_depth(photograph, bits)) for bits in (10, 12, 14))
