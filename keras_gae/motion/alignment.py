"""Image registration: the matrix that takes one frame to another, and how far to trust it."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.algebra import product
from keras_gae._internal.images import as_grey, grey
from keras_gae._internal.saving import SavedSafely
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.inputs import as_batch, as_pairs
from keras_gae.motion import files, fitting, masks, poses, refining, search, tracking, warping
from keras_gae.motion.ambiguity import echo
from keras_gae.motion.confidence import Confidence, Signs
from keras_gae.motion.frames import ANY_FRAME, check_size
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.refining import Fit, Polish
from keras_gae.motion.search import NO_STARTS, Starts
from keras_gae.motion.views import Guess, Pair

KINDS = (*fitting.TRANSFORMS, "auto")
RESULTS = {"matrix": (3, 3), "confidence": (), "error": ()}


@keras.saving.register_keras_serializable(package="keras_gae")
class Aligner(SavedSafely):
    """Aligns frames at any turn, zoom and perspective. `zoo.load("image-alignment")` is one.

    It searches for poses with a tied model's rotation filters, refines each by optical flow and a
    robust fit, and compares the rivals. A new one has no weights worth using.

    Args:
        factors: Those of the flow network, as for `MotionEstimator`.
        mappings: Likewise.
        components: Complex rotation filters, a multiple of two.

    Example:
        >>> from keras_gae import data, zoo
        >>> x = data.load("textures", size=120, count=1)
        >>> result = zoo.load("image-alignment").estimate(x, x[:, 20:, 30:])
        >>> result["matrix"][0, :2, 2].round().tolist()
        [-30.0, -20.0]
    """

    image_shape = y_shape = ANY_FRAME

    def __init__(
        self, factors: int = 32, mappings: int = 48, components: int = 24, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", autocast=False, **kwargs)
        self.network = FlowNetwork(factors, mappings, refining.PASSES, name="network")
        self.search = search.PoseSearch(components, name="search")
        self.confidence = Confidence(name="confidence")
        self._compiled = functools.cache(lambda: backends.jit(self, self.register, any_size=True))
        self.built = True

    def estimate(
        self, x: Any, y: Any, transform: str = "auto", mask: Any = None
    ) -> dict[str, np.ndarray]:
        """How each x must be moved to lie on its y.

        Args:
            x: Arrays, paths or Pillow images, as for `Estimator.estimate`.
            y: Likewise. Its frames may have another size.
            transform: `"shift"`, `"rigid"`, `"similarity"`, `"affine"`, `"homography"`, or
                `"auto"` for the simplest of these that explains the pair.
            mask: Boolean, `(height, width)` or one for each x: True where x's pixels count.

        Returns:
            `"matrix"`, `(n, 3, 3)`, which takes x's `(column, row, 1)` to y's, with pixel centres
            at whole numbers. `"error"`, `(n,)`: its expected error in y's pixels. `"confidence"`,
            `(n,)`: the probability that this is at most 1 pixel. Trust an answer from 0.5 up.
        """
        kind, (x, y) = _as_kind(transform), as_pairs(x, y, ANY_FRAME, one_size=False)
        check_size(x, y)
        found = []
        for a, b, counted in zip(x, y, masks.as_masks(mask, x.shape[:3]), strict=True):
            a, counted = masks.without_small_holes(as_grey(a[None]), counted)
            found.append(self._run(a, as_grey(b[None]), counted, kind))
        return {key: np.concatenate([one[key] for one in found]) for key in RESULTS}

    def align(
        self,
        frames: Any,
        reference: int = 0,
        transform: str = "auto",
        mask: Any = None,
        output: str | os.PathLike | None = None,
    ) -> dict[str, np.ndarray]:
        """Move each frame onto one of them.

        Args:
            frames: An array `(n, height, width[, channels])`, a list of frames of any sizes, or
                the path of a folder, a TIFF stack or a video.
            reference: The place of the frame that stays as it is.
            transform: As for `estimate`.
            mask: As for `estimate`, in the reference's frame. With a path, also a picture's path.
            output: With a path: where to write the frames, in place of returning them, as
                `keras-gae align` does. It replaces an earlier output.

        Returns:
            `estimate`'s results from the reference to each frame, and the `"frames"`: in the
            reference's size and their own dtype, and 0 where they show nothing. One whose
            confidence is under 0.5 is not warped.
        """
        if isinstance(frames, str | os.PathLike):
            if output is not None:
                files.check_paths(Path(frames), Path(output), mask)
                files.check_replaceable(Path(output))
            return files.align_files(self, frames, output, reference, transform, mask)
        if output is not None:
            raise ValueError(
                "`output` needs `frames` to be the path of a folder, a TIFF stack or a video. "
                f"Received: {type(frames).__name__}"
            )
        frames = [frame[0] for frame in map(_as_frame, frames)]
        if not hasattr(reference, "__index__") or not -len(frames) <= reference < len(frames):
            raise ValueError(
                f"`reference` must be the place of one of the {len(frames)} frames. "
                f"Received: {reference=}"
            )
        if len(layouts := {frame.shape[2:] for frame in frames}) > 1:
            raise ValueError(f"The frames must have the same channels. Received: {layouts}")
        place = reference % len(frames)
        before, after = (
            list(self.follow(part, frames[place], transform, mask))
            for part in (frames[place::-1], frames[place:])
        )
        return {key: np.stack([one[key] for one in before[:0:-1] + after]) for key in after[0]}

    def follow(
        self, frames: Iterable[Any], reference: Any, transform: str = "auto", mask: Any = None
    ) -> Iterator[dict[str, np.ndarray]]:
        """`align` for a stream, in flat memory: each frame's results, against a reference frame."""
        kind, reference = _as_kind(transform), _as_frame(reference)
        tracker = tracking.Tracker(
            lambda x, y, mask, starts: self._run(x, y, mask, kind, starts),
            as_grey(reference),
            masks.as_masks(mask, reference.shape[:3])[0],
        )
        for frame, result in tracker.follow(map(_as_frame, frames)):
            moved = warping.aligned(frame[0], result, reference.shape[1:3])
            yield {key: result[key] for key in RESULTS} | {"frames": moved}

    def _run(
        self, x: Any, y: Any, mask: Any, kind: Any, starts: Starts = NO_STARTS
    ) -> dict[str, np.ndarray]:
        """`register` for arrays."""
        return keras.tree.map_structure(np.asarray, self._compiled()(x, y, mask, kind, starts))

    # The graph.

    def call(self, inputs: Sequence[Tensor], transform: str = "auto") -> dict[str, Tensor]:
        """`estimate` for tensors, a pair at a time. One x or one y may serve for all."""
        x, y = map(grey, inputs)
        counts = ops.shape(x)[0], ops.shape(y)[0]
        rows = ops.arange(ops.maximum(*counts) if None in (x.shape[0], y.shape[0]) else max(counts))

        def one_pair(row: Tensor, table: Tensor) -> Tensor:
            a, b = (
                backends.take(z, ops.reshape(row % n, (1,)))
                for z, n in zip((x, y), counts, strict=True)
            )
            found = self.register(a, b, ops.ones_like(a), _as_kind(transform))
            line = ops.concatenate([ops.reshape(found[key], (1, -1)) for key in RESULTS], axis=1)
            return ops.where(ops.equal(rows, row)[:, None], line, table)

        empty = ops.zeros((ops.shape(rows)[0], 11), "float32")
        table = ops.fori_loop(0, ops.shape(rows)[0], one_pair, empty)
        matrix = ops.reshape(table[:, :9], (-1, 3, 3))
        return {"matrix": matrix, "confidence": table[:, 9], "error": table[:, 10]}

    def register(
        self, x: Tensor, y: Tensor, mask: Tensor, kind: Tensor, starts: Starts = NO_STARTS
    ) -> dict[str, Tensor]:
        """One grey x and one y, from nothing; or several y, each from a start that is nearly right.

        Args:
            x: `(1, height, width)`.
            y: `(n, height, width)`, of any other size.
            mask: Ones and zeros, in x's shape.
            kind: A place in `KINDS`.
            starts: One for each y, or none.
        """
        pair, searching = Pair.of(x, y, mask), ops.shape(starts.sign)[0] < 1
        given = Starts(ops.reshape(starts.pose, (-1, 3, 3)), *starts[1:])
        starts = backends.branch(searching, lambda: self.search.starts(*pair[:3]), lambda: given)
        more = ops.cast(searching, "int32")  # A pose from the search is further off.
        rivals = refining.by_flow(self.network, pair, pair.guess(*starts[:2]), more)
        guess, known = _winners(pair, *rivals, starts.votes)
        return self._finish(pair, guess, refining.by_patches(pair, guess, 3 + more), known, kind)

    def _finish(
        self, pair: Pair, guess: Guess, last: Polish, known: Sequence[Tensor], kind: Tensor
    ) -> dict[str, Tensor]:
        """Bring the polished poses to their kind, and judge them. Some signs are `known`."""
        guess, frame, unit = guess._replace(pose=last.pose), guess.window.matrix, guess.unit
        back, overlap = poses.inverse(frame), pair.overlap(guess)
        local = product(back, last.pose, frame)
        simple, variance, unexplained = fitting.simplified(
            local / local[:, 2:, 2:], last.known, *overlap, kind
        )
        matrix = product(frame, simple, back)
        lengths = (z * unit for z in (last.step, ops.sqrt(ops.relu(variance)), guess.coarsest))
        moved = guess.distance(poses.IDENTITY[None], *overlap)
        signs = Signs._make([*known, last.support, *lengths, moved])
        # The search may have missed the other copies of a pattern, and tracking never sees them.
        signs = signs._replace(lead=ops.minimum(signs.lead, 1 - echo(*pair.views(guess)[:2]) ** 2))
        odds, log_error = ops.unstack(self.confidence(ops.stack(signs, axis=1)), 2, axis=1)
        # A kind that is too simple for the pair is off by what it cannot explain.
        unexplained = unexplained * unit * unit
        error = ops.sqrt(ops.exp(2 * log_error) + unexplained)
        # A blank frame supports no pose.
        valid = (signs.support > 1e-4) & (ops.sum(ops.abs(matrix), axis=(1, 2)) + error < 1e12)
        return {
            "matrix": ops.where(valid[:, None, None], matrix / matrix[:, 2:, 2:], poses.IDENTITY),
            "confidence": ops.where(valid, ops.sigmoid(odds) / (1 + unexplained**3), 0.0),
            "error": ops.minimum(ops.where(valid, error, 1e12), ops.max(pair.y.size) / 2),
            "sign": guess.sign,
            "signs": ops.stack(signs, axis=1),
        }

    def get_config(self) -> dict[str, Any]:
        own = {"factors": self.network.factors, "mappings": self.network.mappings}
        return super().get_config() | own | {"components": self.search.harmonics.shape[0]}


def _winners(pair: Pair, rivals: Guess, fits: Fit, votes: Tensor) -> tuple[Guess, list[Tensor]]:
    """For each y, the pose with the most widely spread support; and its fit, lead and votes."""
    count = pair.y.images  # There is one y, or one pose for each.
    scores = ops.reshape(fits.support * fits.spread, (count, -1))
    best = backends.argmax(scores) + ops.arange(count, dtype="int32")
    winners = keras.tree.map_structure(lambda z: backends.take(z, best), (rivals, fits))
    guess, (*fit, shares) = winners
    # Poses that differ only where there is nothing to see are no rivals.
    distance = guess.distance(rivals.pose, list(guess.window.points(refining.POINTS)), shares)
    apart = distance > 1.5 * guess.coarsest * guess.unit
    apart, votes = (ops.reshape(z, (count, -1)) for z in (apart, votes))
    lead = 1 - ops.max(ops.where(apart, scores, 0.0), axis=1) / (ops.max(scores, axis=1) + 1e-9)
    return guess, [*fit, lead, ops.max(ops.where(apart, 0.0, votes), axis=1)]


def _as_kind(transform: str) -> np.ndarray:
    if transform not in KINDS:
        raise ValueError(f"`transform` must be one of {KINDS}. Received: {transform=}")
    return np.array(KINDS.index(transform), "int32")


def _as_frame(frame: Any) -> np.ndarray:
    """One checked frame, as a batch."""
    if isinstance(frame, str | os.PathLike):  # With its own depth and channels.
        from keras_gae.data.files import stored_folder

        frame = stored_folder.read_one(Path(frame)).pixels
    frame = as_batch(frame, ANY_FRAME, "frames")[0]
    if len(frame) > 1:
        raise ValueError(f"Expected one frame at a time. Received: shape={frame.shape}")
    check_size(frame)
    return frame
