"""Partners: pairs that are known to share a transformation."""

from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.tensors import Tensor
from keras_gae.models.inputs import Batch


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


def disagreement(codes: Tensor, rows: Tensor) -> Tensor:
    """For each pair, the squared distance from its code to its partner's."""
    squares = ops.square(ops.cast(codes - of_partners(codes, rows), "float32"))
    return ops.mean(ops.reshape(ops.sum(squares, axis=-1), (ops.shape(codes)[0], -1)), axis=1)
