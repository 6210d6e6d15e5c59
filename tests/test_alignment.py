"""The aligner, against frames that SciPy renders from known matrices."""

import keras
import numpy as np
import pytest
import skimage
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from PIL import Image
from scipy import ndimage, signal

from keras_gae import motion, zoo
from keras_gae._internal import resampling
from keras_gae.motion import ambiguity, fitting, poses, tracking, warping
from keras_gae.motion.confidence import Signs

SHAPE = 150, 200
SCENE = skimage.data.camera().astype(float)
OTHER = skimage.data.coins().astype(float)


@pytest.fixture(scope="module")
def aligner():
    return zoo.load("image-alignment")


def pose(degrees=0.0, zoom=1.0, shift=(0.0, 0.0), tilt=0.0, stretch=1.0):
    """About the frame's centre."""
    turn = zoom * np.exp(1j * np.radians(degrees))
    rows = [[stretch * turn.real, -turn.imag, shift[0]], [turn.imag, turn.real, shift[1]]]
    centre = np.array([[1, 0, (SHAPE[1] - 1) / 2], [0, 1, (SHAPE[0] - 1) / 2], [0, 0, 1]])
    return centre @ [*rows, [tilt, 0, 1]] @ np.linalg.inv(centre)


def view(matrix, scene=SCENE, corner=(150, 110)):
    down, right = np.indices(SHAPE).reshape(2, -1)
    at = skimage.transform.ProjectiveTransform(matrix).inverse(np.c_[right, down]) + corner
    return ndimage.map_coordinates(scene, at.T[::-1], mode="reflect").reshape(SHAPE)


X = view(pose())


def distance(found, truth):
    points = np.stack(np.meshgrid([60, 100, 140], [45, 75, 105]), -1).reshape(-1, 2)
    a, b = (skimage.transform.ProjectiveTransform(np.float64(m))(points) for m in (found, truth))
    return np.linalg.norm(a - b, axis=1).mean()


def one(aligner, x, y, **options):
    return {key: z[0] for key, z in aligner.estimate(x, y, **options).items()}


def kind_of(matrix):
    linear = np.float64(matrix[:2, :2])
    squares = np.linalg.svd(linear, compute_uv=False)
    tests = [linear - np.eye(2), squares - 1, np.ptp(squares), 0]
    if np.abs(matrix[2, :2]).max() > 1e-8:
        return "homography"
    return next(k for k, z in zip(fitting.TRANSFORMS, tests, strict=False) if np.all(abs(z) < 2e-5))


POSES = {
    "shift": pose(shift=(-71.3, 20.6)),
    "rigid": pose(130, shift=(5, -3)),
    "similarity": pose(-40, zoom=1.7),
    "affine": pose(10, stretch=1.2),
    "homography": pose(20, tilt=1e-3),
}


@pytest.mark.parametrize("kind", POSES)
def test_finds_each_kind_and_no_more_complicated_one(aligner, kind):
    noise = np.random.default_rng(0).normal(0, 2, SHAPE)
    result = one(aligner, X, view(POSES[kind]) + noise)
    assert distance(result["matrix"], POSES[kind]) < 0.1
    assert kind_of(result["matrix"]) == kind
    assert result["confidence"] > 0.8
    assert result["error"] < 1


@pytest.mark.parametrize("kind", fitting.TRANSFORMS[:-1])
def test_a_kind_that_is_too_simple_is_given_and_doubted(aligner, kind):
    result = one(aligner, X, view(pose(8, 1.1, tilt=2e-3, stretch=1.1)), transform=kind)
    assert kind_of(result["matrix"]) == kind
    assert result["confidence"] < 0.5
    assert result["error"] > 1


def test_tenths_of_a_pixel_are_not_biased(aligner):
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 1.2, mode="wrap")
    for step in 0.1, 0.3:
        moved = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(speckle), (0, step))).real
        np.testing.assert_allclose(
            one(aligner, speckle, moved)["matrix"][:2, 2], [step, 0], atol=4e-3
        )


def test_a_crop_is_found_both_ways_whatever_its_dtype_channels_and_contrast(aligner):
    crop, there = SCENE[130:260, 200:340], pose(shift=(200, 130))
    deep = np.repeat((255 - crop)[..., None] * 257, 3, axis=2).astype("uint16")
    assert distance(one(aligner, deep, SCENE)["matrix"], there) < 0.05
    assert distance(np.linalg.inv(one(aligner, SCENE, crop)["matrix"]), there) < 0.05


def test_bars_and_a_caption_do_not_win_over_the_scene(aligner):
    truth = pose(shift=(7, -5))
    frames = np.array([X, view(truth)]) * 0.5 + 80
    frames[:, :20] = frames[:, -20:] = 0
    frames[:, 105:125, 10:110] = np.where(skimage.data.text()[60:80, 100:200] < 110, 255, 90)
    result = one(aligner, *frames)
    assert distance(result["matrix"], truth) < 0.3
    assert result["confidence"] >= 0.5


def test_hot_pixels_at_full_scale_do_not_hide_a_dim_scene(aligner):
    truth, hot = pose(25, shift=(30, -20)), np.random.default_rng(0).random(SHAPE) < 5e-4
    result = one(aligner, *(np.where(hot, 65535, 100 + z / 4) for z in (X, view(truth))))
    assert distance(result["matrix"], truth) < 0.1
    assert result["confidence"] >= 0.5


def test_a_mask_picks_what_to_follow_and_hides_the_rest(aligner):
    x, y, mask = X.copy(), view(pose(shift=(-6, 2))), np.zeros(SHAPE, bool)
    x[30:120, 20:100] = y[35:125, 29:109] = OTHER[100:190, 100:180]
    mask[30:120, 20:100] = True
    assert distance(one(aligner, x, y, mask=~mask)["matrix"], pose(shift=(-6, 2))) < 0.2
    inner = one(aligner, x, y, mask=mask)["matrix"]
    assert distance(inner, pose(shift=(9, 5))) < 0.2
    np.testing.assert_array_equal(
        one(aligner, np.where(mask, x, 1e6), y, mask=mask)["matrix"], inner
    )


def test_a_mask_may_be_small_or_full_of_holes(aligner):
    truth, patch = pose(shift=(3.5, -2)), np.zeros(SHAPE, bool)
    patch[40:100, 60:120] = True
    alive = np.random.default_rng(0).random(SHAPE) > 0.05
    alive[::32] = False
    result = aligner.estimate([X, np.where(alive, X, 1e4)], view(truth), mask=[patch, alive])
    assert max(distance(matrix, truth) for matrix in result["matrix"]) < 0.2
    assert result["confidence"].min() >= 0.5


def test_no_pair_without_an_answer_is_trusted(aligner):
    board = ndimage.gaussian_filter((np.indices((512, 512)) // 10).sum(0) % 2 * 200.0, 1)
    stripes = np.sin(np.arange(512) ** 1.3 / 9) * np.ones((512, 1))
    pairs = [(X, OTHER[:150, :200]), (X, X[:, ::-1])]
    pairs += [(view(pose(), z), view(pose(shift=(27, 13)), z)) for z in (board, stripes)]
    result = aligner.estimate(*map(np.array, zip(*pairs, strict=True)))
    assert result["confidence"].max() < 0.5
    assert result["error"].min() > 1


def wall_that_repeats_after(columns):
    tile = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 255, (24, 24)), 1.2)
    wall = np.tile(3 * (tile - tile.mean()) + 128, (7, 16))[:150]
    wall[:, :columns] = OTHER[:150, :columns]
    return wall


def test_a_frame_of_pattern_alone_has_no_place_in_one_that_shows_more(aligner):
    wall = wall_that_repeats_after(110)
    frames = np.array([wall[:, left : left + 200] for left in (0, 31, 115, 129, 160)])
    result = aligner.estimate(frames[0], frames[1:])
    assert (result["confidence"] >= 0.5).tolist() == [True, False, False, False]
    assert distance(result["matrix"][0], pose(shift=(-31, 0))) < 0.1


def test_the_scene_wins_over_a_passer_by_with_more_texture(aligner):
    truth = pose(2, shift=(-5, 4))
    x, y = X.copy(), view(truth)
    x[15:135, 35:105] = y[15:135, 51:121] = skimage.data.gravel()[:120, :70]
    assert distance(one(aligner, x, y)["matrix"], truth) < 0.2


def test_a_blank_frame_has_no_confidence_and_leaves_the_others_alone(aligner):
    result = aligner.estimate(X, np.array([np.full(SHAPE, 77.0), view(POSES["rigid"])]))
    assert result["confidence"][0] == 0
    np.testing.assert_array_equal(result["matrix"][0], np.eye(3))
    assert distance(result["matrix"][1], POSES["rigid"]) < 0.1
    assert aligner.estimate(np.zeros((8, 8)), X)["confidence"] == 0


def test_align_undoes_the_movement_and_leaves_a_cut_as_it_is(aligner):
    truths = [pose(0.7 * i, shift=(1.3 * i, -0.6 * i)) for i in range(-3, 14)]
    frames = np.rint(257 * np.array([view(m) for m in truths]).clip(0, 255)).astype("uint16")
    frames[9] = 257 * OTHER[:150, :200]
    result = aligner.align(frames, reference=3)
    assert (result["frames"].dtype, result["frames"].shape) == (frames.dtype, frames.shape)
    np.testing.assert_array_equal(result["confidence"] < 0.5, np.arange(17) == 9)
    np.testing.assert_array_equal(result["frames"][[3, 9]], frames[[3, 9]])
    for i in set(range(17)) - {9}:
        assert distance(result["matrix"][i], truths[i]) < 0.1
        wanted = skimage.transform.warp(frames[i] / 257, truths[i], order=3)
        assert np.abs(result["frames"][i] / 257 - wanted)[30:-30, 40:-40].mean() < 0.3


def test_a_fast_pan_is_followed_past_a_blurred_frame(aligner):
    frames = np.array([skimage.data.gravel()[100:250, 19 * i : 19 * i + 200] for i in range(17)])
    frames[1] = ndimage.gaussian_filter(frames[1], 16)
    result = aligner.align(frames)
    assert np.delete(result["confidence"], 1).min() >= 0.5
    shifts = np.delete(result["matrix"][:, 0, 2] + 19 * np.arange(17), 1)
    np.testing.assert_allclose(shifts, 0, atol=0.3)


def test_a_scene_that_changes_is_followed_through_a_blackout(aligner):
    grass, gravel = skimage.data.grass(), skimage.data.gravel()
    truths, shares = [pose(shift=(0.7 * i, 0.4 * i)) for i in range(32)], np.arange(32) / 10
    scenes = (grass * (1 - share) + gravel * share for share in shares.clip(0, 1))
    frames = np.array(list(map(view, truths, scenes, strict=True)))
    frames[14:19] = np.random.default_rng(0).normal(10, 2, (5, *SHAPE))
    result = aligner.align(frames)
    assert np.flatnonzero(result["confidence"] < 0.5).tolist() == [*range(14, 19)]
    assert distance(result["matrix"][-1], truths[-1]) < 0.3


@pytest.mark.parametrize("noise", [0, 2])
def test_a_pan_onto_a_pattern_does_not_slip_by_a_period(aligner, noise):
    frames = np.array([wall_that_repeats_after(110)[:, 5 * i : 5 * i + 200] for i in range(32)])
    result = aligner.align(frames + np.random.default_rng(1).normal(0, noise, frames.shape))
    sure = np.flatnonzero(result["confidence"] >= 0.5)
    assert len(sure) > 8
    np.testing.assert_allclose(result["matrix"][sure, 0, 2], -5 * sure, atol=0.5)


def test_a_jump_of_one_window_in_a_row_is_not_taken_for_standing_still(aligner):
    row = np.tile(skimage.data.gravel()[:150, :92], (1, 5))
    row[50:100, 80:130] = OTHER[100:150, 100:150]
    lefts = np.arange(8) + 92 * (np.arange(8) > 4)
    result = aligner.align([row[:, left : left + 200] for left in lefts])
    sure = result["confidence"] >= 0.5
    assert sure[:5].all()
    np.testing.assert_allclose(result["matrix"][sure, 0, 2], -lefts[sure], atol=0.5)


def test_the_full_range_of_int32_survives_the_warp():
    frame = np.where(X > 100, np.iinfo("int32").max, np.iinfo("int32").min).astype("int32")
    moved = warping.aligned(
        frame, {"matrix": np.float32(pose(shift=(2, 0))), "confidence": 1}, SHAPE
    )
    np.testing.assert_allclose(moved[:, :-2], frame[:, 2:], rtol=1e-6)


def followed(places, mask=None):
    """Frames whose first pixel is their place, through a stand-in that is 0.1 pixels off.

    It searches over 80 pixels, and tracks over 30. Gives each frame's result, and each call.
    """
    calls = []

    def register(x, y, mask, starts):
        calls.append((x[0, 0, 0], mask, len(starts.sign)))
        shifts, ones = x[0, 0, 0] - y[:, 0, 0], np.ones(len(y))
        near = np.abs(shifts - starts.pose[:, 0, 2]) < 30 if len(starts.sign) else ones
        sure = ones * near * (np.abs(shifts) < 80)
        matrices = np.array([pose(shift=(shift + 0.1, 0)) for shift in shifts])
        signs = sure[:, None] * np.ones(len(Signs._fields))
        return {"matrix": matrices, "confidence": sure, "error": ones, "sign": ones, "signs": signs}

    waves = np.sin((np.arange(100) + np.reshape(places, (-1, 1))) / 30) * (np.arange(100) > 0)
    frames = np.float32(np.reshape(places, (-1, 1, 1, 1)) + waves[:, None, None].repeat(20, 2))
    tracker = tracking.Tracker(
        register, frames[0], np.ones_like(frames[0]) if mask is None else mask
    )
    return [result for _, result in tracker.follow(frames)], calls


def test_errors_do_not_add_up_while_a_scene_drifts_away_and_back():
    places = [*range(0, 300, 3), *range(300, 0, -3)]
    errors = np.array([result["matrix"][0, 2] for result in followed(places)[0]]) + places
    assert 0.3 < max(errors) < 0.65
    assert errors[-1] == pytest.approx(0.1, abs=1e-3)


@given(st.integers(100, 110))
def test_a_lost_stretch_is_searched_little_and_no_frame_after_it_is_lost(length):
    places = np.array([*range(10), *length * [1000], *range(50, 70)])
    results, calls = followed(places)
    np.testing.assert_array_equal([one["confidence"] >= 0.5 for one in results], places < 1000)
    assert sum(not starts for *_, starts in calls) < length / 2


def test_a_cut_back_to_any_place_that_a_pan_has_seen_is_found():
    places = [*range(0, 600, 10), *range(200, 210)]
    results, _ = followed(places)
    assert min(one["confidence"] for one in results) >= 0.5
    assert results[-1]["matrix"][0, 2] == pytest.approx(-209, abs=1)


def test_a_key_frame_hides_what_the_mask_hid_in_the_frame_and_in_the_scene():
    mask = np.ones((1, 20, 100), "float32")
    mask[..., 85:95] = 0
    place, used, _ = next(call for call in followed(range(0, 120, 3), mask)[1] if call[0] > 0)
    assert np.flatnonzero(used[0, 10] == 0).tolist() == [*np.arange(85, 95) - place, *range(85, 95)]


@pytest.mark.core
def test_a_pair_on_either_backend(aligner):
    result = one(aligner, X, view(POSES["similarity"]))
    assert distance(result["matrix"], POSES["similarity"]) < 0.1
    assert result["confidence"] > 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.estimate(X, X, "projective"), "`transform` must be one of"),
        (lambda a: a.estimate(X, X, mask=np.ones((3, 3), bool)), "`mask` must be boolean"),
        (lambda a: a.estimate(X, X, mask=X), "`mask` must be boolean"),
        (lambda a: a.estimate(X, X, mask=np.zeros(SHAPE, bool)), "False everywhere"),
        (lambda a: a.estimate(X, X * np.nan), "NaN"),
        (lambda a: a.align([X, X], reference=2), "one of the 2 frames"),
        (lambda a: a.align([X, np.dstack(3 * [X])]), "same channels"),
        (lambda a: a.estimate(X, [X, X[1:]]), "one shape"),
        (lambda a: a.align(X), "must hold images"),
    ],
)
def test_bad_input_names_its_cause(aligner, call, message):
    with pytest.raises(ValueError, match=message):
        call(aligner)


def test_files_keep_their_depth_and_other_pictures_are_not_replaced(aligner, tmp_path):
    deep = np.uint16(200 * X.clip(0, 255))
    for folder in tmp_path / "left", tmp_path / "right":
        folder.mkdir()
        Image.fromarray(deep).save(folder / "0.png")
    np.testing.assert_array_equal(aligner.align([tmp_path / "left/0.png"])["frames"], [deep])
    with pytest.raises(FileExistsError, match="no earlier result"):
        aligner.align(tmp_path / "left", output=tmp_path / "right")


def test_it_saves_whole(aligner, tmp_path):
    aligner.save(tmp_path / "aligner.keras")
    loaded = keras.saving.load_model(tmp_path / "aligner.keras")
    assert isinstance(loaded, motion.Aligner)
    for a, b in zip(aligner.get_weights(), loaded.get_weights(), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.core
@given(st.lists(st.floats(-0.1, 0.1), min_size=8, max_size=8))
def test_the_inverse_of_a_pose_is_numpys(change):
    matrix = ops.convert_to_numpy(fitting.as_matrix(np.float32([change])))
    found = ops.convert_to_numpy(poses.inverse(ops.array(matrix)))
    np.testing.assert_allclose(found, np.linalg.inv(matrix), atol=1e-5)


@pytest.mark.core
@given(st.integers(0, 2**16))
def test_correlation_at_every_shift_is_scipys(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 9, 9, 2)) @ [1, 1j]
    images = np.float32([np.hstack([z.real, z.imag]) for z in (a, b)])
    found = ops.convert_to_numpy(ambiguity.correlated(ops.array(images), reach=3))
    sums, counts = (signal.correlate(*pair)[5:-5, 5:-5] for pair in ((b, a), np.ones((2, 9, 9))))
    np.testing.assert_allclose(found[0], sums.real / counts, atol=1e-5)


@pytest.mark.core
def test_the_robust_fit_follows_the_majority():
    at = np.random.default_rng(0).uniform(-1, 1, (1, 300, 2)).astype("float32")
    linear, shift = np.array([[0.02, -0.03], [0.01, 0.04]]), np.array([0.05, -0.02])
    alone = (np.abs(at - 0.3) < 0.6).all(axis=-1)
    moves = np.float32(at @ linear.T + shift + 0.1 * alone[..., None])
    inputs = map(ops.array, (at, moves, np.ones((1, 300), "float32"), np.float32([[0.01]])))
    change, agreeing = map(ops.convert_to_numpy, fitting.robust_fit(*inputs))
    np.testing.assert_allclose(change[0, :2] - np.eye(3)[:2], np.c_[linear, shift], atol=1e-3)
    np.testing.assert_array_equal(agreeing < 0.5, alone)


@pytest.mark.core
def test_linear_resampling_is_scipys_and_cubic_is_exact_on_a_parabola():
    at = np.random.default_rng(0).uniform(-2, 14, (2, 1, 9, 9)).astype("float32")
    image = np.float32(OTHER[:12, :13])
    found = ops.convert_to_numpy(resampling.sample(ops.array(image[None]), *at))
    np.testing.assert_allclose(
        found, ndimage.map_coordinates(image, at[::-1], order=1, mode="nearest"), rtol=1e-5
    )
    (down, right), at = np.indices((1, 20, 20), "float32")[1:], at + 3
    found = ops.convert_to_numpy(
        resampling.sample(ops.array(right**2 + right * down), *at, kernel=resampling.cubic)
    )
    np.testing.assert_allclose(found, at[0] ** 2 + at[0] * at[1], rtol=1e-4)
