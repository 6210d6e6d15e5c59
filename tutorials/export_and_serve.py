# %% [markdown]
# # Export and serve
#
# An export takes raw pixels and holds everything: resizing, normalising and the readout. Running it
# needs neither Keras nor keras-gae.
#
# For its last part, this tutorial needs `pip install tf2onnx onnxruntime ai-edge-litert`.

# %%
import json
from pathlib import Path

import keras
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_gae import data, zoo

estimator = zoo.load("image-shift")
estimator.export("shift")

# %% [markdown]
# Images are uint8 `(n, height, width, channels)`. This model takes any size, grey or colour.

# %%
scene = data.load("textures", "test", size=88, count=2)[..., None]
x, y = scene[:, 1:81, 3:83], scene[:, :80, :80]  # All moves 3 pixels right and 1 down.

served = tf.saved_model.load("shift")
result = served.estimate(x, y)
print("served:", result["value"].numpy(), result["confidence"].numpy())

# %% [markdown]
# The autoencoder inside is served too, as `encode`, `transform` and `analogy`.

# %%
for name, signature in served.signatures.items():
    _, specs = signature.structured_input_signature
    inputs = {key: spec.shape.as_list() for key, spec in specs.items()}
    print(name, inputs, "→", list(signature.structured_outputs))

# %% [markdown]
# ## TensorFlow Serving
#
# `serving_default` is `estimate`, so a request needs only the two images:

# %%
request = {"inputs": {"x": x.tolist(), "y": y.tolist()}}
Path("request.json").write_text(json.dumps(request))

# %% [markdown]
# ```sh
# docker run -p 127.0.0.1:8501:8501 -v "$PWD/shift:/models/shift/1" \
#     -e MODEL_NAME=shift tensorflow/serving
# curl -d @request.json http://localhost:8501/v1/models/shift:predict
# ```
#
# ## LiteRT and ONNX
#
# Keras's `format=` chooses them.

# %%
estimator.export("shift.tflite", format="litert")
on_litert = Interpreter("shift.tflite").get_signature_runner("estimate")(x=x, y=y)["value"]

# %% [markdown]
# An `input_signature` fixes the size. Images this small need no aligner, so their file is smaller
# and far quicker to write.

# %%
spec = keras.InputSpec(dtype="uint8", shape=(None, 40, 40, 1))
estimator.export("shift.onnx", format="onnx", input_signature=[[spec, spec]])
x, y = x[:, :40, :40], y[:, :40, :40]
(on_onnx,) = onnxruntime.InferenceSession("shift.onnx").run(["value"], {"x": x, "y": y})
print("LiteRT:", on_litert, "ONNX:", on_onnx)
