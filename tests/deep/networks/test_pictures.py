import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore.deep.learners.backgrounds import refit, refuse_unknown_codes
from sb3_ou_explore.deep.networks.extractors import Convolution, PooledConvolutions, Window
from sb3_ou_explore.deep.networks.pictures import guess_axes, looks_like_picture, picture_of


@pytest.mark.parametrize(
    "shape, axes, is_clear",
    [
        ((3, 3), (0, 1), True),
        ((2, 6, 7), (1, 2), True),
        ((210, 160, 3), (0, 1), True),
        ((10, 10, 7), (0, 1), True),
        ((3, 3, 1), (0, 1), True),
        ((4, 84, 84, 3), (1, 2), True),
        ((16, 4, 4), (1, 2), False),
        ((3, 3, 3), (0, 1), False),
        ((5, 6, 7), (1, 2), False),
    ],
)
def test_the_axes_are_told_from_the_shape(shape, axes, is_clear):
    assert guess_axes(shape) == (axes, is_clear)


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (9,)), spaces.Box(0, 1, (2, 50)), spaces.MultiDiscrete([3] * 9)])
def test_a_vector_or_a_thin_array_is_no_picture(space):
    assert picture_of(space) is None


def test_each_code_but_zero_is_a_plane_of_flags():
    extractor, board = PooledConvolutions(spaces.Box(-1, 1, (3, 3), np.int8)), [[1, 0, 0], [0, -1, 0], [1, 0, 0]]
    assert extractor.planes(th.tensor([board])).flatten(2).nonzero()[:, 1:].tolist() == [[0, 4], [1, 0], [1, 6]]


def test_channels_first_and_last_give_the_same_features():
    board, features = th.rand(1, 2, 5, 6), []
    for each in (board, board.permute(0, 2, 3, 1)):
        th.manual_seed(0)
        features.append(PooledConvolutions(spaces.Box(0, 1, tuple(each.shape[1:])))(each))
    th.testing.assert_close(*features)


def test_a_convolution_by_hand():
    layer = Convolution(1, Window(2, 2, 1, 0))
    layer.load_state_dict({"weight": th.tensor([[1.0, 0], [0, -1], [0, 0], [1, 0]]), "bias": th.tensor([0.0, -2])})
    outputs = layer(th.tensor([[[[1.0, 2], [7, 2]]]]))  # Sums of 3 and −4, whose RMS is 5/√2.
    assert outputs.flatten().tolist() == pytest.approx([0.6 * 2**0.5, -0.008 * 2**0.5])


@given(st.integers(3, 130), st.integers(3, 130))
def test_no_corner_of_any_size_of_picture_goes_unseen(rows, columns):
    extractor, picture = PooledConvolutions(spaces.Box(0, 1, (rows, columns))), th.zeros(1, rows, columns)
    extractor.layers.register_forward_hook(lambda _, __, out: out.sum().backward())
    extractor(picture.requires_grad_())
    assert picture.grad[0, :: rows - 1, :: columns - 1].all()


@pytest.mark.parametrize("n_actions, features", [(4, 32), (7, 32 + 4 * 42), (42, 32 + 4 * 42), (43, 32 + 4 * 42)])
def test_filters_are_passed_on_by_place_where_actions_point_at_places(n_actions, features):
    assert PooledConvolutions(spaces.MultiBinary((6, 7, 2)), n_actions=n_actions).features_dim == features


def fitted(extractor, observations, is_blank):
    refit([extractor], th.zeros_like(extractor.layers[0].weight), observations, is_blank)
    return extractor(th.as_tensor(observations)).detach()


def test_a_boards_units_do_not_matter_and_a_new_gain_keeps_the_features():
    boards = (np.random.default_rng(0).random((50, 5, 5)) < 0.2).astype(np.float32)
    extractor = PooledConvolutions(spaces.Box(-np.inf, np.inf, (5, 5)))
    th.testing.assert_close(fitted(extractor, 1000 * boards + 273, True), fitted(extractor, boards, True))
    before = extractor(th.as_tensor(8 * boards))
    th.testing.assert_close(fitted(extractor, 8 * boards, False), before)
    assert extractor.gains.tolist() == [1 / 8]


def test_a_large_picture_loses_its_background_whatever_one_odd_frame_holds():
    frames = np.tile(np.arange(32 * 32, dtype=np.float32).reshape(32, 32), (30, 1, 1))
    frames[range(30), range(30), 0] += 50
    frames[0, 9, 9] = 1e9
    fitted(extractor := PooledConvolutions(spaces.Box(0, np.inf, (32, 32))), frames, True)
    assert (extractor.shifts.flatten().tolist(), extractor.gains.item()) == (list(range(1024)), pytest.approx(1 / 50))


def test_a_code_outside_the_space_is_refused():
    space = spaces.Box(1, np.tile([2, 5], (3, 3, 1)), dtype=int)
    refuse_unknown_codes(space, np.zeros((1, 3, 3, 2), int))
    with pytest.raises(ValueError, match="holds 5, which is no code"):
        refuse_unknown_codes(space, np.full((1, 3, 3, 2), 5))


@pytest.mark.parametrize("high, is_picture", [(1.0, True), (np.inf, False), (np.tile([1.0, 9, 9], (8, 1)), False)])
def test_a_plane_without_common_bounds_is_taken_for_a_table(high, is_picture):
    assert looks_like_picture(spaces.Box(0, high, (8, 3), float)) == is_picture
