"""What an autoencoder minimises."""

import math
from typing import TYPE_CHECKING, Any

import keras
from keras import ops

from keras_gae._internal import backends, randomness
from keras_gae._internal.images import per_row
from keras_gae._internal.schedules import as_ramp
from keras_gae._internal.tensors import Tensor
from keras_gae.models import directions, partners
from keras_gae.models.inputs import Batch, X, Y

if TYPE_CHECKING:
    from keras_gae.models.autoencoder import Autoencoder


def loss(model: Autoencoder, batch: Batch, training: bool) -> Tensor:
    """Images → factors → products → code → a neighbour's or a partner's code → gates → image."""
    cir = model.cir if training else None
    has_partners = training and batch.groups is not None
    batch = _observed(model, batch) if training else batch
    plan = directions.plan(model, batch, training)
    views, targets = _views_and_targets(model, batch, plan)

    factors = model.respond(views, plan.sources, training)
    products = plan.orient(model.relate(*factors))
    codes, pool = _codes_and_pool(model, batch, products, training)
    errors = _penalties(model, batch, codes, products) + _sequence_errors(model, batch, codes)

    own = others = codes
    weights = batch.weights * _contrast_of(model, targets[Y])
    if cir is not None:
        others = cir(codes, training=True, clock=model.clock, pool=pool, weights=weights)
    if has_partners:
        rows = partners.partner_rows(batch)
        errors += partners.errors(
            model, batch._replace(weights=weights), plan, factors, codes, rows
        )
        own, others = partners.of_partners(own, rows), partners.of_partners(others, rows)

    decodings = [(others, 1.0)]
    if cir is not None and cir.exact:  # Eq. 10 of Lattner & Grachten.
        weight, _ = cir.at(model.clock)
        decodings = [(own, 1 - weight), (others, weight)]
    for code, share in decodings:
        gates = plan.orient(model.mapping(code, reverse=True, training=training))
        for way in plan.ways(factors, gates, targets, batch.weights):
            image = model.redraw(way.factors, way.gates, way.side, way.targets, training)
            errors += share * _pixel_errors(model, image, way)

    return errors / ops.sum(backends.gather_replicas(ops.ones_like(batch.weights)))


def with_added_losses(model: Autoencoder, batch: Batch, training: bool) -> Tensor:
    """`loss`, with the weights' penalties and whatever the layers add on the way."""
    if backends.replica_count() == 1:
        return loss(model, batch, training) + _total(model.losses)
    # TensorFlow's replicas share each layer's list of losses. Each empties it as it begins, so
    # they meet before any adds to it. In the end each sees the terms of all.
    penalties = _total(model.losses)
    backends.gather_replicas(batch.weights)
    errors = loss(model, batch, training)
    pull = _total(model.cir.losses if model.cir else [])  # CIR has shared this out itself.
    added = backends.shared_loss(_total(model.losses) - penalties - pull)
    return errors + (penalties + pull + added) / backends.replica_count()


def _total(terms: list[Tensor]) -> Tensor:
    return sum((ops.cast(term, "float32") for term in terms), ops.zeros(()))


def _observed(model: Autoencoder, batch: Batch) -> Batch:
    """A training batch, with its partners varied and its gain noted."""
    if batch.groups is not None and model.options.vary_partners and not batch.warped:
        share = as_ramp(model.options.vary_partners)(model.clock.progress())
        batch = partners.varied(batch, share, model.clock.key(randomness.VARY))
    if model.gain is not None:
        model.gain.observe(batch.views[:2], batch.weights)
    return batch


def _views_and_targets(
    model: Autoencoder, batch: Batch, plan: directions.Plan
) -> tuple[list[Tensor], list[Tensor]]:
    contrast = model.contrast
    pair = plan.turn([contrast.levelled(view, side) for side, view in enumerate(batch.views[:2])])
    views = [contrast.standardized(view, side)[0] for side, view in enumerate(pair)]
    return views, [(pair if side in model.pixel_loss.bounded else views)[side] for side in (X, Y)]


def _contrast_of(model: Autoencoder, targets: Tensor) -> Tensor:
    """The size of the errors of raw data, which terms in the codes must keep in proportion to."""
    if model.options.normalize or model.pixel_loss.bounded:
        return 1.0
    targets = backends.gather_replicas(targets)
    average = ops.broadcast_to(ops.mean(targets, axis=0), ops.shape(targets))
    return ops.mean(model.pixel_loss(targets, average, Y))


def _codes_and_pool(
    model: Autoencoder, batch: Batch, products: Tensor, training: bool
) -> tuple[Tensor, Any]:
    """The pairs' codes and, for CIR, those among which it searches, with their names."""
    # Else the products of the loss serve the code too, and `call` need not make them again.
    called = model(batch.views[:2], training=training) if model.overrides_call else None
    if model.cir is None or not training:
        return model.mapping(products, training=training) if called is None else called, None
    *leading, width = ops.shape(products)  # Several leading axes, where the filters slide.
    places = ops.cast(ops.arange(math.prod(leading[1:])), "float32")
    names = batch.names[:, None] + ops.sign(batch.names)[:, None] * places
    names = backends.gather_replicas(ops.reshape(names, (-1,)))
    if called is not None:
        return called, (backends.gather_replicas(ops.reshape(called, (-1, model.mappings))), names)
    rows = ops.reshape(products, (-1, width))
    everyone, names = model.recent(backends.gather_replicas(rows), names)
    pool = model.mapping(everyone, training=True)
    return ops.reshape(backends.own_rows(pool, rows), (*leading, model.mappings)), (pool, names)


def _pixel_errors(model: Autoencoder, image: Tensor, way: directions.Way) -> Tensor:
    """The weighted sum of the errors. The compiled metrics see the same."""
    if way.side in model.pixel_loss.sides:
        predicted = model.pixel_loss.predicted(image, way.side)
        model.compute_metrics(None, way.targets, predicted, way.weights)
    return ops.sum(way.weights * model.pixel_loss(way.targets, image, way.side))


def _penalties(model: Autoencoder, batch: Batch, codes: Tensor, products: Tensor) -> Tensor:
    terms = [(model.options.code_regularizer, codes), (model.options.factor_regularizer, products)]
    counts = ops.sign(batch.weights)
    return sum(
        keras.regularizers.get(regularizer)(ops.cast(values, "float32") * per_row(counts, values))
        for regularizer, values in terms
        if regularizer is not None
    )


def _sequence_errors(model: Autoencoder, batch: Batch, codes: Tensor) -> Tensor:
    """The mean error of extrapolating the frames after y.

    With the pair's own code: another's is a little off, which would add up and teach blurring.
    """
    frame, *later = (
        model.contrast.target(model.contrast.levelled(view, Y), Y) for view in batch.views[1:]
    )
    errors = 0.0
    for target in later:
        output = model.apply_code(frame, codes, Y)
        errors += ops.sum(batch.weights * model.pixel_loss(target, output, Y)) / len(later)
        frame = model.pixel_loss.activate(output, Y)
    return errors
