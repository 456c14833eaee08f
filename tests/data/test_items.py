import io
import pickle

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import covdesc
from tests import samples

FRAMES, LABELS = samples.surfaces(7, start=20)


def refilled_array():
    buffer = np.empty_like(FRAMES[0])
    view = buffer.view()
    view.flags.writeable = False
    for frame in FRAMES:
        buffer[:] = frame
        yield view


def refilled_image():
    image = Image.fromarray(FRAMES[0]).copy()
    for frame in FRAMES:
        image.paste(Image.fromarray(frame))
        yield image


def pages_of_one_image():
    first, *others = map(Image.fromarray, [FRAMES[0], *FRAMES])
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    with Image.open(file) as image:
        for page in range(len(FRAMES)):
            image.seek(page + 1)
            yield image


@pytest.mark.parametrize("camera", [refilled_array, refilled_image, pages_of_one_image])
def test_a_reused_buffer_gives_each_frame_its_own_answer(model_file, camera):
    model = covdesc.load(model_file)
    assert_array_equal(model.predict_proba(camera()), model.predict_proba(FRAMES))
    assert list(model.iter_predict(camera())) == list(model.iter_predict(FRAMES))
    learnt = covdesc.Classifier("object").fit(camera(), LABELS)
    assert learnt.score(FRAMES, LABELS) == 1


def test_a_data_set_keeps_the_pixels_that_it_was_given():
    pictures = np.array(FRAMES)
    data = covdesc.Dataset.of(pictures, LABELS)
    pictures[:] = 0
    assert_array_equal([item.source for item in data.items], FRAMES)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".webp", ".tga"])
def test_an_opened_image_outlives_its_file(model_file, tmp_path, suffix):
    images = []
    for frame in FRAMES:
        Image.fromarray(frame).save(tmp_path / f"next{suffix}", lossless=True)
        images.append(Image.open((tmp_path / f"next{suffix}").replace(tmp_path / f"shot{suffix}")))
    model = covdesc.load(model_file)
    items = pickle.loads(pickle.dumps(covdesc.Dataset.of(images, LABELS).items))
    assert_array_equal(model.predict_proba(items), model.predict_proba(FRAMES))
    for image in images:
        image.close()


def test_an_opened_image_keeps_sixteen_bits_and_its_faults(model_file):
    deep = np.random.default_rng(0).integers(0, 65536, (9, 11, 3), np.uint16)
    content = imagecodecs.png_encode(deep)
    assert_allclose(covdesc.read_image(Image.open(io.BytesIO(content))), deep / 65535, atol=1e-7)
    Image.fromarray(FRAMES[0]).save(file := io.BytesIO(), "TGA")
    cut = [Image.open(io.BytesIO(whole[:300])) for whole in (content, file.getvalue())]
    errors = [answer.error for answer in covdesc.load(model_file).iter_predict([*cut, FRAMES[0]])]
    assert ["cut off" in (error or "") for error in errors] == [True, True, False]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        *[(["a", "a", gap, "b"], "missing at the positions 2") for gap in (np.nan, None, "", " ")],
        (np.array(["a", "a", np.nan, "b"]), "missing"),
        ([0, 1, np.inf, 1], "missing"),
        ([0.13, 0.5, 2.71, 0.5], "measurements"),
        (np.arange(100) // 4 / 10, "measurements"),
    ],
)
def test_labels_that_are_not_classes_are_refused(labels, message):
    with pytest.raises(covdesc.InputError, match=message):
        covdesc.Classifier().fit(FRAMES[:1] * len(labels), labels)


@pytest.mark.parametrize("labels", [[0.5, 0.5, 1.5, 1.5, 2, 2], [1.0, 2.0, 3.0], ["None", "NA"]])
def test_grades_and_odd_names_are_classes(labels):
    assert covdesc.Dataset.of(FRAMES[: len(labels)], labels).labels.tolist() == labels


@pytest.mark.parametrize("gap", [np.nan, None, ""])
def test_items_without_a_group_stand_alone(gap):
    groups = covdesc.Dataset.of(FRAMES[:4], LABELS[:4], [7, gap, gap, 7.0]).groups
    assert (groups[0], groups[3], len(set(groups))) == ("7", "7", 3)
