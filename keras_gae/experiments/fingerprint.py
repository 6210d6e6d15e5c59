"""A short name for all the settings of a model and its optimizer, defaults included."""

import hashlib
import json
from typing import Any

import keras

# These change nothing that is learned. The one recipe with partners only swaps their codes.
IGNORED = {
    "name",
    "module",
    "registered_name",
    "shared_object_id",
    "format_version",
    "partner_pull",
    "partner_push",
    "partner_match",
}
NEUTRAL = {"trainable": True, "dtype": "float32", "norm_pace": 1.0}


def fingerprint(model: Any) -> str:
    """An option that is off does not count, so that adding one leaves old fingerprints valid."""
    parts = {type(part).__name__: part.get_config() for part in (model, model.optimizer)}
    settings = _essence(keras.saving.serialize_keras_object(parts))
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def _essence(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_essence, value))
    if isinstance(value, int | float):
        return float(f"{value:.5g}")  # The same from float32 as from float64.
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__tuple__":
        return _essence(value["config"]["value"])
    if value.get("class_name") == "DTypePolicy":
        return value["config"]["name"]
    kept = {key: _essence(item) for key, item in value.items() if key not in IGNORED}
    return {key: item for key, item in kept.items() if item and item != NEUTRAL.get(key)}
