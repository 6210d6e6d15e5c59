# %% [markdown]
# # CIR in a model of your own
#
# `keras_gae.CIR` is a layer, like `Dropout`, and needs no gated autoencoder. It helps wherever a
# decoder gets the content by one way and a code by another, and the code should hold no content.
#
# Here a plain network sees a digit before and after one of nine shifts. It writes a code, and must
# redraw the second image from the first and that code. It is never told a shift.

# %%
import keras
import numpy as np
from keras import layers
from matplotlib.figure import Figure

import keras_gae
from keras_gae import data

STEPS, BATCH = 1200, 128


def shift(images, rng):
    steps = rng.choice([-2, 0, 2], (len(images), 2))
    return np.stack([np.roll(z, step, (0, 1)) for z, step in zip(images, steps, strict=True)])


def pairs_of(images, seed):
    x, y, _ = data.labelled_pairs(images, shift, seed)
    return x.reshape(-1, 256) / 255, y.reshape(-1, 256) / 255


x, y = pairs_of(np.resize(data.load("digits"), (100 * BATCH, 16, 16)), seed=0)

# %% [markdown]
# In training, CIR swaps a code for that of a near neighbour in the batch. A code that describes its
# own digit then decodes badly. `pull` also draws neighbours together, so the codes must be bounded.
# The swaps start slowly, while codes mean nothing: give `steps` the length of the training.


# %%
def train(regulariser):
    keras.utils.set_random_seed(0)
    encoder = keras.Sequential([layers.Dense(128, "relu"), layers.Dense(32)])
    decoder = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(256)])
    a, b, c = (keras.Input((256,)) for _ in range(3))
    code = layers.UnitNormalization()(encoder(layers.concatenate([a, b])))
    model = keras.Model([a, b, c], decoder(layers.concatenate([c, regulariser(code)])))
    rate = keras.optimizers.schedules.CosineDecay(0.005, STEPS)
    model.compile(keras.optimizers.Adam(rate), "mse", jit_compile=True, steps_per_execution=20)
    model.fit([x, y, x], y, batch_size=BATCH, epochs=STEPS // 100, verbose=0)
    return model


models = {
    "without": train(layers.Identity()),
    "with CIR": train(keras_gae.CIR(k=8, pull=0.1, steps=STEPS)),
}

# %% [markdown]
# Outside training the layer does nothing. Now we ask for an analogy: move c, another digit, as a
# was moved to b. The same seed draws the same shifts, which gives the right answers.

# %%
digits = data.load("digits", "test")
(a, b), (c, truth) = pairs_of(digits, seed=1), pairs_of(digits[::-1], seed=1)
answers, errors = {}, {}
for name, model in models.items():
    answers[name] = np.asarray(model([a, b, c]))
    errors[name] = np.mean((answers[name] - truth) ** 2)
    own = np.mean((np.asarray(model([a, b, a])) - b) ** 2)
    print(f"{name:8}  squared error on its own digit {own:.4f}, on another {errors[name]:.4f}")

mismatched = np.mean((np.asarray(models["with CIR"]([a[::-1], b[::-1], c])) - truth) ** 2)
print(f"With CIR and the code of an unrelated shift: {mismatched:.4f}")

# %% [markdown]
# Without CIR, the code is a small copy of b. That redraws b best, and gives b whatever c is. With
# CIR, the error of an analogy is under half as large, and the code still matters.

# %%
rows = {"a": a, "b": b, "c": c} | answers | {"truth": truth}
figure = Figure(figsize=(7, 4), layout="constrained")
for axes, (name, images) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
    axes.imshow(np.hstack(images[:10].reshape(-1, 16, 16)), "gray", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[7.5], yticklabels=[name])
figure.savefig("cir_analogies.png")
figure
