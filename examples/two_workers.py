"""Train one model with two worker processes on this machine: `python examples/two_workers.py`.

On a cluster, start `work` once on each host, with the hosts' addresses. Keras's `fit` does not run
under `MultiWorkerMirroredStrategy`, so each worker calls `train_step` itself.
"""

import json
import multiprocessing
import os
import socket
from concurrent.futures import ProcessPoolExecutor

EPOCHS = 10


def work(addresses: list[str], index: int) -> dict[str, float]:
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Before any other TensorFlow call.

    import keras_gae
    from keras_gae import data, transforms

    # Each worker makes pairs from its own share of the images. Neighbours come from both.
    images = data.load("textures", size=8, count=2000)[index :: len(addresses)]
    pairs = data.transformed_pairs(images, transforms.Rotation(), batch_size=100, seed=index)
    with strategy.scope():
        model = keras_gae.TiedGatedAutoencoder((8, 8), factors=32, mappings=8)
        model.optimizer.build(model.trainable_variables)
    model.plan_training(steps=EPOCHS * len(pairs))

    step = tf.function(lambda batch: strategy.run(model.train_step, args=(batch,)))
    x, y = data.render_pairs(next(iter(pairs)))
    before = model.reconstruction_error(x, y).mean()
    for _ in range(EPOCHS):
        for batch in pairs:
            step(batch)
    after = model.reconstruction_error(x, y).mean()
    return {"before": float(before), "after": float(after), "weights": float(model.filters.sum())}


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


if __name__ == "__main__":
    addresses = [free_address(), free_address()]
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as workers:
        for result in workers.map(work, [addresses] * 2, range(2)):
            print(json.dumps(result))
