import logging
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from covdesc import CovdescError, read_dataset
from tests import samples


@pytest.fixture(autouse=True)
def _log_info(caplog):
    caplog.set_level(logging.INFO, "covdesc")


def test_a_messy_folder_trains_the_very_same_model(folder, tmp_path, run):
    messy = shutil.copytree(folder, tmp_path / "messy")
    for junk in (
        "__MACOSX/fine/._00.png",
        ".git/a.png",
        "fine/Thumbs.db",
        "fine/._01.png",
        "coarse/notes.txt",
        "docs/a.pdf",
    ):
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_bytes(b"junk")
    (messy / "fine/день 2").mkdir()
    (messy / "fine/00.png").rename(messy / "fine/день 2/写真 [1].PNG")
    with Image.open(messy / "fine/01.png") as image:
        image.convert("RGBA").save(messy / "fine/other.TIFF")
    (messy / "fine/01.png").unlink()
    (messy / "streaked").rename(tmp_path / "elsewhere")
    (messy / "streaked").symlink_to(tmp_path / "elsewhere")
    for link, target in (
        ("fine/up", ".."),
        ("fine/self", "."),
        ("fine/across", "../coarse"),
        ("loop", "loop"),
        ("all", "."),
    ):
        (messy / link).symlink_to(target)
    run("train", folder, "-o", tmp_path / "clean.covdesc")
    result = run("train", messy, "-o", tmp_path / "messy.covdesc")
    assert (tmp_path / "messy.covdesc").read_bytes() == (tmp_path / "clean.covdesc").read_bytes()
    for remark in (
        "4 hidden or system items",
        "3 other files",
        "4 repeated folder links",
        "hold no pictures: docs",
    ):
        assert remark in result.err


def test_train_and_test_are_not_classes(tmp_path, run):
    samples.write_surfaces(tmp_path / "Train", 4)
    samples.write_surfaces(tmp_path / "test", 2, start=30)
    assert len(read_dataset(tmp_path)) == 12
    assert set(read_dataset(tmp_path, part="test").labels) == set(samples.GRAINS)
    assert "a separate test set, 6 scored" in run("evaluate", tmp_path).out


@pytest.mark.parametrize("name", ["{}.png", "{}_mask.png", "masks/{}.png"])
def test_masks_are_skipped_and_counted(tmp_path, caplog, name):
    for path in list(samples.write_surfaces(tmp_path, 2, suffix=".jpg").rglob("*.jpg")):
        (mask := path.parent / name.format(path.stem)).parent.mkdir(exist_ok=True)
        Image.fromarray(np.tri(48, 56, dtype=np.uint8) * 255).save(mask)
    assert {item.source.suffix for item in read_dataset(tmp_path).items} == {".jpg"}
    assert "6 masks" in caplog.text
    assert len(read_dataset(tmp_path, include=["*.PNG"])) == 6


def test_different_pictures_of_one_name_are_kept_with_a_warning(tmp_path, caplog):
    samples.write_surfaces(samples.write_surfaces(tmp_path, 2), 2, start=9, suffix=".jpg")
    assert len(read_dataset(tmp_path)) == 12
    assert "shared name" in caplog.text


def test_exclude_takes_names_and_folders(folder):
    data = read_dataset(folder, exclude=["fine", "0[67].png"])
    assert (len(data), set(data.labels)) == (10, {"coarse", "streaked"})


def test_labels_have_one_unicode_form(tmp_path):
    samples.write_surfaces(tmp_path, 1).joinpath("fine").rename(
        tmp_path / unicodedata.normalize("NFD", "grès")
    )
    assert "gr\u00e8s" in read_dataset(tmp_path).labels


def test_folders_without_classes_say_what_to_do(folder, tmp_path):
    with pytest.raises(CovdescError, match="covdesc manifest"):
        read_dataset(folder / "fine")
    shutil.copytree(folder, tmp_path / "image")
    with pytest.raises(CovdescError, match=r"one class, 'image'.*give .*image"):
        read_dataset(tmp_path)
    shutil.copytree(folder, tmp_path / "mask")
    with pytest.raises(CovdescError, match="pictures and masks"):
        read_dataset(tmp_path)
    with pytest.raises(CovdescError, match=r"takes clips, but .*png"):
        read_dataset(folder, kind="clip")


def test_a_photograph_is_kept_even_if_it_is_named_as_a_mask(tmp_path):
    tiles, labels = samples.photographs(2)
    for label, (first, second) in zip(labels[::2], np.reshape(tiles, (3, 2, 96, 96)), strict=True):
        (tmp_path / label).mkdir()
        Image.fromarray(first).save(tmp_path / label / "a.png")
        Image.fromarray(second).save(tmp_path / label / "a_map.png")
        Image.fromarray(first > np.median(first)).save(tmp_path / label / "a_mask.png")
    names = [item.source.name for item in read_dataset(tmp_path).items]
    assert names == ["a.png", "a_map.png"] * 3
