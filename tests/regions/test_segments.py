from itertools import combinations, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from covdesc.features.local import STRIDE
from covdesc.regions.merging import inner_window, merged
from covdesc.regions.segments import Segments, segment
from tests import samples


def two_surfaces():
    halves = samples.surface("fine", 1, (160, 100)), samples.surface("coarse", 2, (160, 140))
    return (np.hstack(halves) / 255).astype(np.float32)


def test_segments_move_to_the_border_between_two_surfaces():
    numbers = segment(two_surfaces(), 10).numbers
    left = np.bincount(numbers[:, : 100 // STRIDE].ravel(), minlength=numbers.max() + 1)
    strays = np.minimum(left, np.bincount(numbers.ravel()) - left)
    assert strays.sum() < 0.03 * numbers.size  # The grid that they start as has 8%.


def test_regions_nest_keep_to_their_size_and_find_each_surface():
    segments = segment(two_surfaces(), 10)
    regions = merged(segments, 1500)
    for one, other in combinations(map(set, regions), 2):
        assert one < other or not one & other
    masks = [np.isin(segments.numbers, region) for region in regions]
    assert max(mask.sum() for mask in masks) <= 1500
    left = np.arange(60) < 100 // STRIDE
    assert max(np.mean(mask == left) for mask in masks) > 0.96


@given(st.integers(0, 1000), st.floats(0, 0.5))
def test_the_inner_window_is_the_best_of_all(seed, holes):
    numbers = (np.random.default_rng(seed).random((6, 7)) < holes).astype(int)
    numbers[3, 3] = 0
    gains = np.where(numbers, -4, 1)
    found = inner_window(Segments(numbers, None, [(slice(0, 6), slice(0, 7))]), [0])
    every = product(combinations(range(7), 2), combinations(range(8), 2))
    assert gains[found].sum() == max(gains[a:b, c:d].sum() for (a, b), (c, d) in every)
