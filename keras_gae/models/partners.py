"""Partners: pairs that are known to share a transformation."""

from typing import Any

from keras import ops

from keras_gae._internal import backends, images, randomness
from keras_gae._internal.rendering import render
from keras_gae._internal.tensors import Tensor
from keras_gae.models.directions import Plan
from keras_gae.models.inputs import Batch, X, Y

CODE_TEMPERATURE, FACTOR_TEMPERATURE = 0.2, 0.1  # Of the two choices among rivals.
MOST_SHIFT = 1 / 16  # Of a side.
NEVER = -1e9  # The score of what is no rival.


def errors(
    model: Any, batch: Batch, plan: Plan, factors: list[Tensor], codes: Tensor, rows: Tensor
) -> Tensor:
    """Pull partners' codes together, push rivals' away, and find y by the partner's gates."""
    options, read = model.options, [model.read(f) for f in factors]
    errors = options.partner_pull * _distance(codes, of_partners(codes, rows))
    if options.partner_push and batch.warped:
        errors += options.partner_push * confusion_with_others(codes, rows, batch)
    elif options.partner_push:
        fx, fy = plan.turn(read)
        crossed = model.mapping(model.relate(fx, of_partners(fy, rows)), training=True)
        errors += options.partner_push * confusion_with_crossed(codes, crossed, rows)
    if options.partner_match:
        gates = model.mapping(of_partners(codes, rows), reverse=True, training=True)
        gated = model.read(model.product([factors[X], plan.orient(gates)], reverse=True))
        errors += options.partner_match * mismatch(gated, read[X], read[Y], batch)
    has_partner = ops.not_equal(rows, backends.row_numbers(rows))
    return ops.sum(ops.where(has_partner, batch.weights * errors, 0.0))


def partner_rows(batch: Batch) -> Tensor:
    """For each pair, the row of the next of its group in the whole batch, or else its own."""
    own = ops.where(batch.weights > 0, batch.groups, -1)
    groups, rows = backends.gather_replicas(own), backends.row_numbers(own)
    count = ops.shape(groups)[0]
    ahead = (ops.arange(count, dtype="int32") - rows[:, None] - 1) % count
    nearest = ops.min(ops.where(ops.equal(own[:, None], groups), ahead, count - 1), axis=1)
    return ops.where(own >= 0, (rows + 1 + nearest) % count, rows)


def of_partners(codes: Tensor, rows: Tensor) -> Tensor:
    return ops.take(backends.gather_replicas(codes), rows, axis=0)


def confusion_with_crossed(codes: Tensor, crossed: Tensor, rows: Tensor) -> Tensor:
    """The cross-entropy of telling the partner's code from those of the two crossed pairs.

    A crossed pair is one partner's x with the other's y. In a recording it shows the same thing
    after another gap, so a code that names the thing gains nothing.
    """
    rivals = [of_partners(codes, rows), crossed, of_partners(crossed, rows)]
    distances = ops.stack([_distance(codes, z) for z in rivals], axis=1)
    scores = -distances / (2 * CODE_TEMPERATURE)
    return ops.logsumexp(scores, axis=1) - scores[:, 0]


def confusion_with_others(codes: Tensor, rows: Tensor, batch: Batch) -> Tensor:
    """The cross-entropy of telling the partner's code from those of the batch's other groups."""
    own = _flat(codes)
    everyone, groups, weights = map(backends.gather_replicas, (own, batch.groups, batch.weights))
    # Minus half the squared distance, but for a constant in each row.
    scores = ops.matmul(own, ops.transpose(everyone)) - ops.sum(ops.square(everyone), axis=1) / 2
    rivals = ops.logical_and(ops.not_equal(ops.expand_dims(batch.groups, 1), groups), weights > 0)
    return _cross_entropy(scores / CODE_TEMPERATURE, rows, rivals)


def mismatch(gated: Tensor, sources: Tensor, targets: Tensor, batch: Batch) -> Tensor:
    """The cross-entropy of finding each target among all the batch's images, by gated factors.

    The squared error of pixels is content with a blur, which is the same for two far turns. To
    single out the right view, the gates must be right.
    """
    gated, sources, targets = (_unit(_flat(z)) for z in (gated, sources, targets))
    views = ops.concatenate([backends.gather_replicas(z) for z in (targets, sources)])
    scores = ops.matmul(gated, ops.transpose(views)) / FACTOR_TEMPERATURE
    rivals = ops.tile(backends.gather_replicas(batch.weights) > 0, [2])
    return _cross_entropy(scores, backends.row_numbers(gated), rivals)


def varied(batch: Batch, share: Tensor, key: Tensor) -> Batch:
    """Mirror, invert and shift the images of a share of the groups at random, all of a group alike.

    Whatever the transformation, partners then still share one.
    """
    draws = randomness.uniform(key, batch.groups, (5,))
    draws = ops.where(draws[:, 4:] < share, draws, 0.5)  # One half changes nothing.
    height, width = batch.views[0].shape[1:3]
    right, down = (
        ops.round((2 * draws[:, i] - 1) * (int(side * MOST_SHIFT) + 0.5))
        for i, side in enumerate((width, height))
    )
    mirror, zero = ops.where(draws[:, 2] < 0.5, -1.0, 1.0), ops.zeros_like(right)
    warps = ops.reshape(ops.stack([mirror, zero, right, zero, zero + 1, down], 1), (-1, 1, 2, 3))
    views = [render(view, warps)[0] for view in batch.views]
    pixels = ops.concatenate([_flat(view) for view in views], axis=1)
    ends, inverted = ops.min(pixels, axis=1) + ops.max(pixels, axis=1), draws[:, 3] < 0.5
    views = [ops.where(images.per_row(inverted, z), images.per_row(ends, z) - z, z) for z in views]
    return batch._replace(views=views)


def _cross_entropy(scores: Tensor, right: Tensor, rivals: Tensor) -> Tensor:
    """Of choosing the `right` column of each row, among it and the `rivals`."""
    chosen = ops.equal(ops.arange(ops.shape(scores)[1], dtype="int32"), right[:, None])
    among = ops.where(ops.logical_or(chosen, rivals), scores, NEVER)
    return ops.logsumexp(among, axis=1) - ops.sum(ops.where(chosen, scores, 0.0), axis=1)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """The squared distance between codes; between maps of codes, its mean."""
    return ops.mean(_flat(ops.sum(ops.square(ops.cast(a - b, "float32")), axis=-1)), axis=1)


def _unit(z: Tensor) -> Tensor:
    # Unlike `ops.normalize`, this has a gradient at a blank image.
    return z * ops.rsqrt(ops.sum(ops.square(z), axis=1, keepdims=True) + 1e-6)


def _flat(z: Tensor) -> Tensor:
    return ops.reshape(ops.cast(z, "float32"), (ops.shape(z)[0], -1))
