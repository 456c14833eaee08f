import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse.csgraph import connected_components
from skimage import data

import covdesc
from covdesc.data.index import index_dataset
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds, merged
from covdesc.io.pictures import Pictures
from tests import samples


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 11)), min_size=1, max_size=60),
    st.integers(2, 6),
)
def test_folds_keep_groups_whole_and_every_class_in_training(pairs, count):
    classes, groups = np.transpose(pairs)
    folds = assign_folds(classes, groups, count, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(
        set(classes[folds != fold]) == set(classes) for fold in set(folds) - {NEVER_HELD_OUT}
    )


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_merged_groups_are_the_connected_components(edges):
    groups, pairs = np.arange(20) // 2 * 7 % 10, np.array(edges, int).reshape(-1, 2)
    adjacent = groups[:, None] == groups
    adjacent[*pairs.T] = True
    assert merged(groups, pairs).tolist() == connected_components(adjacent)[1].tolist()
    assert np.bincount(merged(groups, pairs, 6)).max() <= 6


def test_folds_spread_each_class_evenly():
    classes = np.repeat([0, 1, 2], [100, 10, 5])
    folds = assign_folds(classes, np.arange(115), 5, 0)
    assert all(np.bincount(classes[folds == fold]).tolist() == [20, 2, 1] for fold in range(5))


def groups_of(pictures, labels):
    found = index_dataset(covdesc.Dataset.of(pictures, labels), Pictures())
    return found.groups[np.argsort(found.positions)]


def test_other_exposures_sizes_crops_and_compressions_are_grouped(caplog):
    pictures = []
    for whole in data.brick(), data.grass(), data.gravel():
        for picture in whole[:250, :250], whole[250:500, 250:500]:
            Image.fromarray(picture).save(compressed := io.BytesIO(), "JPEG", quality=20)
            smaller = Image.fromarray(picture).resize((110, 110))
            pictures += [
                picture,
                (picture / 255) ** 1.3 * 0.6,
                smaller,
                Image.open(compressed),
                picture[1:, :-1],
            ]
    labels = np.repeat(["brick", "grass", "gravel"], 10)
    labels[-1] = "grass"
    groups = groups_of(pictures, labels).reshape(6, 5)
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) == 6
    assert "item 29 (grass)" in caplog.text


def test_parts_under_a_fixed_camera_are_not_duplicates():
    rng = np.random.default_rng(0)
    pictures = [data.camera()[::8, ::8] / 300 + rng.uniform(0, 0.03, (64, 64)) for _ in range(12)]
    assert len(set(groups_of(pictures, [0, 1] * 6))) == 12


def test_flat_pictures_are_duplicates_only_if_equal():
    flats = [np.full((9, 9), level, np.uint8) for level in (0, 9, 9, 200)]
    assert len(set(groups_of([*flats, samples.surface("fine", 0)], [0, 0, 0, 1, 1]))) == 4


def test_real_sets_lose_almost_nothing(real_data):
    for name, least in ("fmd/image", 1000), ("kth-tips-grey/KTH_TIPS", 800):
        assert (
            len(set(index_dataset(covdesc.read_dataset(real_data / name), Pictures()).groups))
            >= least
        )


def test_one_shape_in_two_colours_is_no_duplicate():
    red = data.coffee()[::4, ::4] / 255
    groups = groups_of([red, red**1.15, red[..., ::-1]], [0, 0, 1])
    assert groups[0] == groups[1] != groups[2]


@pytest.mark.parametrize("side", [48, 96])
def test_different_tiles_of_one_photograph_are_not_duplicates(side):
    tiles, labels = samples.photographs(25, side=side)
    assert len(set(groups_of(tiles, labels))) == len(tiles)


def test_rotated_and_mirrored_photographs_are_grouped():
    tiles, labels = samples.photographs(3)
    copies = [np.rot90(tile.T if i % 2 else tile, i // 2 + 1) for i, tile in enumerate(tiles)]
    copies = [(copy * 0.8).astype(np.uint8) for copy in copies]
    originals, copied = groups_of(tiles + copies, np.tile(labels, 2)).reshape(2, -1)
    assert originals.tolist() == copied.tolist()
    assert len(set(originals)) == len(tiles)
