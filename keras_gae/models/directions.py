"""Which image of each pair a step redraws: y from x, x from y, or both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from keras import ops

from keras_gae._internal import algebra, backends
from keras_gae._internal.images import per_row
from keras_gae._internal.tensors import Tensor
from keras_gae.models.inputs import Batch, X, Y


class Way(NamedTuple):
    """The rows of a batch whose image of one side is redrawn."""

    side: int
    factors: Tensor  # Of the other side.
    gates: Tensor
    targets: Tensor
    weights: Tensor


class Plan(NamedTuple):
    """The directions of one step.

    To alternate, every other pair goes backward, at twice the weight, and the next step takes the
    others. Tied filters serve both ways, so those pairs are turned round and all go forward in one
    product. Untied filters take half of the batch each way.
    """

    sources: tuple[bool, bool]  # Whether the other image is redrawn from x, and from y.
    turned: Tensor | None = None  # With tied filters, the rows that go backward.
    odd: Tensor | None = None  # With untied filters, whether the first row does.

    def turn(self, pair: list[Tensor]) -> list[Tensor]:
        if self.turned is None:
            return pair
        (x, y), turned = pair, per_row(self.turned, pair[0])
        return [ops.where(turned, y, x), ops.where(turned, x, y)]

    def orient(self, z: Tensor) -> Tensor:
        """The products or the gates of a pair that is turned round are the conjugates."""
        return z if self.turned is None else algebra.conjugate(z, self.turned)

    def ways(
        self, factors: list[Tensor], gates: Tensor, targets: list[Tensor], weights: Tensor
    ) -> Iterator[Way]:
        share = 1 if self.turned is None and self.odd is None else 2
        for source in (side for side in (X, Y) if self.sources[side]):
            parts = [factors[source], gates, targets[1 - source], share * weights]
            if self.odd is not None:
                parts = [_every_other(z, ops.not_equal(self.odd, source)) for z in parts]
            yield Way(1 - source, *parts)


def plan(model: Any, batch: Batch, training: bool) -> Plan:
    directions = model.options.directions
    if directions != "alternate" or not training:
        return Plan((True, directions != "forward"))
    step = ops.cast(model.clock.step % 2, "int32")
    if model.factor.tied:
        return Plan((True, False), turned=(backends.row_numbers(batch.weights) + step) % 2 > 0)
    return Plan((True, True), odd=(backends.first_row(batch.weights) + step) % 2)


def _every_other(rows: Tensor, odd: Tensor) -> Tensor:
    """The odd or the even rows, with a row of zeros to make them equally many."""
    count, *shape = ops.shape(rows)
    rows = ops.pad(rows, [(0, count % 2), *((0, 0) for _ in shape)])
    twos = ops.reshape(rows, (-1, 2, *shape))
    return ops.where(odd, twos[:, 1], twos[:, 0])
