"""Run exported models as a server would, with neither Keras nor keras_gae.

Usage: python run_exports.py JOBS RESULTS. JOBS is a pickled dict of (path, endpoint, inputs), and
RESULTS gets each job's outputs by name, or the text of its error.
"""

import functools
import pickle
import sys
from pathlib import Path


@functools.cache
def load_saved_model(path):
    import tensorflow as tf

    return tf.saved_model.load(path)


def run(path, endpoint, inputs):
    if path.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(path).get_signature_runner(endpoint)(**inputs)
    import tensorflow as tf

    model = load_saved_model(path)
    if endpoint == "serve":
        outputs = model.serve([inputs["x"], inputs["y"]])
    else:
        outputs = model.signatures[endpoint](**tf.nest.map_structure(tf.constant, inputs))
    return tf.nest.map_structure(lambda z: z.numpy(), outputs)


if __name__ == "__main__":
    for name in ("keras", "keras_gae"):
        sys.modules[name] = None  # Importing it now fails, even for TensorFlow.
    results = {}
    for key, job in pickle.loads(Path(sys.argv[1]).read_bytes()).items():
        try:
            results[key] = run(*job)
        except Exception as error:
            results[key] = str(error)
    Path(sys.argv[2]).write_bytes(pickle.dumps(results))
