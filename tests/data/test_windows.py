"""Cutting a line into windows, and joining their outputs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge.contract import LR_SIZE, OUR_GEOMETRY, SR_SIZE
from edge.data.samples import Sample, stack_images
from edge.data.windows import cut_windows, geometry_for, join_images, join_logits, line_width, window_count


@given(st.integers(1, 30), st.sampled_from([1, 2]))
def test_joining_undoes_cutting(count, zoom):
    line = np.random.default_rng(count).random((3, 16 * zoom, line_width(count) * zoom))
    windows = cut_windows(line)
    assert windows.shape == (count, 3, 16 * zoom, 64 * zoom)
    assert np.array_equal(join_images(windows), line)


@given(st.integers(1, 30))
def test_joined_steps_cover_a_line_once_and_in_order(count):
    step = 64 / 25  # pixels: the recognizer sees a window at 100 wide, and takes a step every 4
    places = OUR_GEOMETRY.stride * np.arange(count)[:, None] + step * np.arange(26)
    joined = join_logits(places[..., None])[:, 0]
    assert (joined[0], joined[-1]) == (0, line_width(count))
    assert np.abs(np.diff(joined) - step).max() < step / 10


@given(st.floats(0.01, 500))
def test_a_line_gets_the_width_that_is_nearest_to_its_own(aspect):
    wanted = max(64, OUR_GEOMETRY.line_scale * 16 * aspect)
    assert abs(line_width(window_count(aspect)) - wanted) <= OUR_GEOMETRY.stride / 2 + 1e-9


def test_a_long_crop_is_several_windows_but_a_pair_is_one():
    image = Image.new("RGB", (400, 20))
    assert stack_images([Sample.of("line", image)]).shape == (5, 3, 16, 64)
    assert stack_images([Sample.of("pair", image, image)]).shape == (1, 3, 16, 64)


def test_a_module_of_our_sizes_gets_our_geometry():
    assert geometry_for(LR_SIZE, SR_SIZE, 26) == OUR_GEOMETRY


@given(st.integers(1, 60), st.sampled_from([2, 4, 8]), st.integers(1, 5))
def test_any_models_joined_steps_cover_a_line_once_and_in_order(steps, pixels_a_step, count):
    geometry = geometry_for((2, steps * pixels_a_step), (0, 0), steps)
    places = geometry.stride * np.arange(count)[:, None] + pixels_a_step * np.arange(steps)
    joined = join_logits(places[..., None], geometry)[:, 0]
    assert joined.tolist() == list(range(0, line_width(count, geometry), pixels_a_step))
