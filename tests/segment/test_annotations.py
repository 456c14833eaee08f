import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

import covdesc
from covdesc.data.annotated import has_annotations, read_annotated
from covdesc.data.shapes import Polygon
from covdesc.io.cubes import Cubes
from covdesc.io.rasters import Rasters
from covdesc.tasks.base import Options
from covdesc.tasks.segment.training import LabelledPictures
from tests.segment import scenes
from tests.segment.scenes import COLOURS, save

PICTURE, MASK = scenes.textured(0)
STROKES = scenes.strokes(MASK)
NAMES = ["#000000", "#0000ff", "#ff0000"]
BY_NAME = np.array([0, 2, 1])[MASK]


def read(data, unlabelled=None):
    """The classes, and the pictures' labels in the order of the data."""
    found = LabelledPictures.read(
        read_annotated(data, "train"), Rasters(), Options(unlabelled=unlabelled)
    )
    return found.legend.classes, [
        found.labels[k].indices() for k in found.index.positions.argsort()
    ]


def read_one(mask, unlabelled=None):
    classes, (labels,) = read(covdesc.Dataset.of_masks([PICTURE], [mask]), unlabelled)
    return classes, labels


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).astype(np.uint8).tobytes())
    return image


def antialiased(colours):
    sharp = Image.fromarray(colours[MASK].astype(np.uint8))
    return sharp.resize((640, 512), Image.Resampling.BILINEAR).reduce(4)


@pytest.mark.parametrize(
    ("name", "image", "classes", "truth"),
    [
        ("index.png", MASK, [0, 1, 2], MASK),
        ("grey.tif", MASK * 85, [0, 85, 170], MASK),
        ("grey.bmp", np.dstack([MASK * 127] * 3), [0, 127, 254], MASK),
        ("deep.png", MASK * np.uint16(1000), [0, 1000, 2000], MASK),
        ("float.tif", MASK.astype(np.float32), [0, 1, 2], MASK),
        ("bits.png", MASK > 0, [0, 255], MASK > 0),
        ("colour.png", COLOURS[MASK], NAMES, BY_NAME),
        ("opaque.png", np.dstack([COLOURS[MASK], 0 * MASK + 255]), NAMES, BY_NAME),
        ("palette.png", with_palette(MASK, COLOURS), [0, 1, 2], MASK),
        ("palette.tif", with_palette(MASK, COLOURS), [0, 1, 2], MASK),
        ("dark.png", with_palette(MASK, np.zeros((3, 3))), [0, 1, 2], MASK),
    ],
)
def test_a_lossless_mask_is_read_exactly(tmp_path, name, image, classes, truth):
    found = read_one(save(image, tmp_path / name))
    assert found[0] == classes
    assert_array_equal(found[1], truth)


@pytest.mark.parametrize(
    ("name", "options"), [("a.png", {}), ("a.jpg", {"quality": 50}), ("a.webp", {})]
)
@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("greys", [False, True])
def test_antialiasing_and_compression_add_no_classes(tmp_path, name, options, smooth, greys):
    colours = np.array([0, 128, 255], np.uint8) if greys else COLOURS
    image = antialiased(colours) if smooth else colours[MASK]
    classes, labels = read_one(save(image, tmp_path / name, **options))
    assert classes == (pytest.approx([0, 128, 255], abs=2) if greys else NAMES)
    assert np.mean(labels == (MASK if greys else BY_NAME)) > 0.99


@pytest.mark.parametrize("value", [1, 128])
def test_a_class_of_thin_lines_is_not_taken_for_antialiasing(tmp_path, value):
    mask = (MASK == 1) * np.uint8(255 if value > 1 else 2)
    mask[::16] = value
    classes, labels = read_one(save(mask, tmp_path / "thin.png"))
    assert_array_equal(np.array(classes)[labels], mask)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("ground", ["black", "white", "picture", "transparent"])
def test_strokes_are_found_on_any_ground(tmp_path, name, ground):
    if (ground, name) == ("transparent", "a.jpg"):
        name = "a.tif"
    grounds = {
        "picture": Image.fromarray(PICTURE).convert("RGB"),
        "transparent": Image.new("RGBA", (160, 128)),
    }
    image = grounds.get(ground) or Image.new("RGB", (160, 128), ground)
    truth = Image.new("L", image.size, 255)
    for k, colour in enumerate(("blue", "lime", "red")):
        for canvas, ink in (image, colour), (truth, k):
            ImageDraw.Draw(canvas).line([(10, 15 + 35 * k), (150, 35 + 35 * k)], ink, 4)
    save(PICTURE, tmp_path / "images/a.png")
    save(image, tmp_path / "scribbles" / name, **({"quality": 85} if name == "a.jpg" else {}))
    classes, (labels,) = read(tmp_path)
    assert len(classes) == 3
    assert np.mean(labels == np.asarray(truth)) > (0.98 if name == "a.jpg" else 0.9999)
    assert scenes.mean_iou(labels, np.asarray(truth)) > 0.8


def test_a_mask_painted_over_its_picture_has_a_background(tmp_path):
    painted = np.where(MASK[..., None] > 0, COLOURS[MASK], PICTURE[..., None])
    classes, labels = read_one(save(painted, tmp_path / "over.png"))
    assert classes == ["background", *NAMES[1:]]
    assert_array_equal(labels, BY_NAME)


def test_each_file_of_strokes_has_its_own_ground(tmp_path):
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)[STROKES]
    for k, image in enumerate([colours, *[np.dstack([colours, 255 * np.sign(STROKES)])] * 2]):
        save(PICTURE + k, tmp_path / f"images/{k}.png")
        save(image, tmp_path / f"strokes/{k}.png")
    assert read(tmp_path)[0] == ["#0000ff", "#00ff00", "#ff0000"]


def test_an_inverted_grey_palette_means_the_same_in_a_test_set(tmp_path):
    path = save(with_palette(MASK > 0, [(255,) * 3, (0,) * 3]), tmp_path / "a.png")
    assert covdesc.Segmenter().fit([PICTURE], [path]).score([PICTURE], [path]) > 0.9


def test_palettes_that_differ_between_files_are_matched_by_colour(tmp_path):
    masks = with_palette(MASK, COLOURS), with_palette(2 - MASK, COLOURS[::-1])
    paths = [save(mask, tmp_path / f"{k}.png") for k, mask in enumerate(masks)]
    classes, labels = read(covdesc.Dataset.of_masks([PICTURE, PICTURE + 1], paths))
    assert classes == NAMES
    assert_array_equal(labels, [BY_NAME] * 2)


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("small.png", MASK[:64], "is 160x64 pixels, but the picture is 160x128"),
        ("photo.png", scenes.textured(5)[0], "not a photograph"),
        ("photo.jpg", scenes.textured(5)[0], "not a photograph"),
        ("index.jpg", MASK, "save it as PNG"),
        ("soft.tif", MASK / np.float32(3), "holds fractions"),
        (
            "objects.png",
            np.arange(80, dtype="u1").reshape(8, 10).repeat(16, 0).repeat(16, 1),
            "80 values",
        ),
        ("blank.png", 0 * MASK, "only the class 0"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(tmp_path, name, image, message):
    with pytest.raises(covdesc.InputError, match=message):
        read_one(save(image, tmp_path / name))


def test_sparse_masks_in_a_folder_are_ambiguous_until_told(tmp_path):
    save(PICTURE, tmp_path / "images/a.png")
    save(STROKES, tmp_path / "masks/a.png")
    with pytest.raises(covdesc.InputError, match=r"strokes or full masks.*--unlabelled 0"):
        read(tmp_path)
    assert read(tmp_path, "0")[0] == [1, 2, 3]
    assert read(tmp_path, "none")[0] == [0, 1, 2, 3]
    save((STROKES == 1) * np.uint8(255), tmp_path / "masks/a.png")
    assert read(tmp_path)[0] == [0, 255]


def test_the_name_of_the_data_sets_folder_does_not_make_masks_strokes(tmp_path):
    save(PICTURE, tmp_path / "brain_strokes/images/a.png")
    save(MASK, tmp_path / "brain_strokes/masks/a.png")
    assert read(tmp_path / "brain_strokes")[0] == [0, 1, 2]


def test_zero_is_a_class_in_python_unless_it_is_unlabelled(caplog):
    assert read_one(STROKES)[0] == [0, 1, 2, 3]
    assert "give unlabelled=0" in caplog.text
    classes, labels = read_one(STROKES.astype(int) - 1, -1)
    assert classes == [0, 1, 2]
    assert_array_equal(labels, STROKES - np.uint8(1))


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/a.jpg", "masks/a.png"),
        ("Imgs/sub/A.tif", "ground_truth/sub/a_mask.png"),
        ("images/a.ome.tif", "labels/a.tif"),
        ("images/a.jpg", "annotations/a.jpg.png"),
        ("a.png", "a_mask.png"),
        ("a.png", "masks/a.png"),
        ("train/images/a.png", "train/masks/a.png"),
        ("images/train/a.png", "masks/train/a.png"),
        ("train/a.png", "train_annot/a_mask.png"),
    ],
)
def test_masks_are_found_beside_their_pictures(tmp_path, picture, mask):
    for part in "train", "test":
        save(PICTURE, tmp_path / picture.replace("train", part))
        save(MASK, tmp_path / mask.replace("train", part))
    assert has_annotations(tmp_path)
    assert read_annotated(tmp_path, "train").paths() == [tmp_path / picture, tmp_path / mask]


def test_folders_of_classes_stay_classification_whatever_lies_among_them(tmp_path):
    for name in (
        "cork/a.png",
        "cork/a_mask.png",
        "maps/b.png",
        "pictures/b.png",
        "c.png",
        "c_mask.png",
    ):
        save(PICTURE, tmp_path / name)
    (tmp_path / "coco.json").write_text('{"categories": []}')
    assert not has_annotations(tmp_path)


def manifest(folder, text):
    save(PICTURE, folder / "a.png")
    save(scenes.textured(1)[0], folder / "b.png")
    (folder / "list.csv").write_text(text)
    return folder / "list.csv"


def test_a_manifest_may_mix_masks_and_scribbles(tmp_path):
    save(MASK + 1, tmp_path / "m.png")
    save(STROKES, tmp_path / "s.png")
    classes, labels = read(manifest(tmp_path, "Image;Mask;Scribbles\na.png;m.png;\nb.png;;s.png"))
    assert classes == [1, 2, 3]
    assert_array_equal(labels, [MASK, STROKES - np.uint8(1)])


@pytest.mark.parametrize(
    "text",
    [
        "path,label,x,y,width,height\na.png,pit,10,20,5,8\na.png,dent,0,0,50,40\nb.png,good,,,,",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,160,128,pit,10,20,15,28\n"
        "a.png,160,128,dent,-3,0,50.2,40\nb.png,160,128,,,,,",
    ],
)
def test_boxes_are_drawn_with_the_small_ones_on_top(tmp_path, text):
    classes, (first, second) = read(manifest(tmp_path, text))
    expected = np.zeros_like(MASK)
    expected[:40, :50], expected[20:28, 10:15] = 1, 2
    assert classes == ["background", "dent", "pit"]
    assert_array_equal([first, second], [expected, 0 * MASK])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,2,,4", "line 2: .* needs four numbers"),
        ("1,2,0,4", "has no area"),
        ("1,2,inf,4", "has no area"),
        (".1,.2,.3,.4", "fractions of the picture"),
        ("500,2,3,4", "holds none of its 160x128 pixels"),
    ],
)
def test_a_bad_box_is_refused(tmp_path, cells, message):
    with pytest.raises(covdesc.InputError, match=message):
        read(manifest(tmp_path, f"path,x,y,width,height\na.png,{cells}"))


@given(st.lists(st.tuples(st.integers(-99, 499), st.integers(-99, 399)), min_size=3, max_size=8))
def test_a_polygon_holds_the_pixels_that_matplotlib_finds_inside(corners):
    corners, canvas = np.array(corners) / 10 + (0.013, 0.027), np.zeros((30, 40), np.uint8)
    Polygon(corners).draw(canvas, 1)
    centres = np.indices(canvas.shape)[::-1].reshape(2, -1).T + 0.5
    assert_array_equal(canvas.ravel(), Outline(corners).contains_points(centres))


def write_coco(folder, **changes):
    save(PICTURE[:60, :80], folder / "images/a.png")
    # pycocotools compressed these runs.
    runs = {"size": [60, 80], "counts": "b_17d12N2O000000000001N2NgR2M]mM000000000000000"}
    annotations = [
        {"image_id": 7, "category_id": 1, "segmentation": runs, "bbox": [0, 0, 80, 60]},
        {"image_id": 7, "category_id": 2, "segmentation": [[2, 40, 12, 40, 12, 50, 2, 50]]},
        {"image_id": 7, "category_id": 2, "segmentation": {"counts": [62, 3, 4735]}},
        {"image_id": 7, "category_id": 3, "segmentation": [], "bbox": [50, 5, 10, 4]},
    ]
    content = {
        "images": [{"id": 7, "file_name": "a.png", "height": 60, "width": 80}],
        "categories": [{"id": k, "name": name} for k, name in enumerate("_abc")],
        "annotations": annotations,
    }
    (folder / "annotations").mkdir()
    (path := folder / "annotations/instances_default.json").write_text(
        json.dumps(content | changes)
    )
    return path


def test_coco_gives_runs_polygons_and_boxes(tmp_path):
    y, x = np.indices((60, 80))
    expected = ((np.hypot(y - 25, x - 30) < 6) | ((x > 70) & (y > 55))).astype(int)
    expected[40:50, 2:12], expected[2:5, 1], expected[5:9, 50:60] = 2, 2, 3
    for data in write_coco(tmp_path), tmp_path:
        classes, (labels,) = read(data)
        assert classes == ["background", "a", "b", "c"]
        assert_array_equal(labels, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"categories": []}, "unlisted image or category 1"),
        ({"images": 3}, "not in COCO's format"),
        ({"images": [{"id": 7, "file_name": "a.png", "height": 80, "width": 60}]}, "says 60x80"),
    ],
)
def test_a_bad_coco_file_is_refused(tmp_path, changes, message):
    with pytest.raises(covdesc.InputError, match=message):
        read(write_coco(tmp_path, **changes))


@pytest.mark.parametrize("channels", [2, 3, 5])
@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "CYX"}, "photometric": "minisblack"},
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"photometric": "minisblack", "planarconfig": "separate", "metadata": None},
    ],
)
def test_a_multi_channel_tiff_is_read_with_its_channels_last(tmp_path, channels, options):
    stack = np.random.default_rng(0).integers(1 << 16, size=(channels, 20, 30), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    assert_array_equal(Rasters().read(tmp_path / "a.tif").pixels, stack.transpose(1, 2, 0))
    assert_array_equal(Cubes().read(tmp_path / "a.tif"), stack.transpose(1, 2, 0))


def test_a_hyperstack_needs_its_plane_chosen(tmp_path):
    stack = np.random.default_rng(0).integers(256, size=(4, 2, 20, 30), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(covdesc.MediaError, match=r"4 planes of 2 channels.*page=0"):
        Rasters().read(tmp_path / "a.tif")
    assert_array_equal(Rasters(page=3).read(tmp_path / "a.tif").pixels, stack[3].transpose(1, 2, 0))
