# %% [markdown]
# # The layers in a model of your own, and codes in scikit-learn
#
# Which way did an image of random dots move? Neither image says anything by itself: the answer
# lies in products of the two.

# %%
import keras
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import keras_gae
from keras_gae import data, plots, transforms
from keras_gae.layers import ComplexCross, GatedFactor, Mapping
from keras_gae.sklearn import PairEncoder

keras.utils.set_random_seed(0)
moves = transforms.Shift(values=[(1, 0), (0, 1), (-1, 0), (0, -1)])


def labelled(split, count):
    x, y, shifts = data.labelled_pairs(data.load("dots", split, count=count), moves)
    return x, y, np.unique(shifts, axis=0, return_inverse=True)[1]


# %% [markdown]
# ## A supervised model
#
# `GatedFactor` filters both images, `ComplexCross` multiplies their responses, and `Mapping` reads
# the products. They are ordinary Keras layers, and take any loss.

# %%
inputs = [keras.Input((13, 13)), keras.Input((13, 13))]
centred = [keras.layers.Rescaling(1 / 32, offset=-4)(image) for image in inputs]
factors = GatedFactor(32, tied=True)(centred)
logits = Mapping(4, activation=None)(ComplexCross(damping=0.3)(factors))
classifier = keras.Model(inputs, logits)
classifier.compile(
    keras.optimizers.Adam(0.01),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)

x, y, directions = labelled("train", 10_000)
classifier.fit([x, y], directions, batch_size=100, epochs=3, verbose=0)
x, y, directions = labelled("test", 500)
_, supervised = classifier.evaluate([x, y], directions, verbose=0)
print(f"Accuracy from 10,000 labels: {supervised:.1%}")

# %% [markdown]
# Each of these layers also runs backwards, as `layer(z, reverse=True)`, for a decoder of your own.
#
# ## Codes in a pipeline
#
# With few labels, let an autoencoder learn from unlabelled pairs, and give its codes to
# scikit-learn. A row of the pipeline's input is a pair of images. `PairEncoder` uses a trained
# model as it is; given `epochs`, it trains a copy on each fold.

# %%
model = keras_gae.TiedGatedAutoencoder((13, 13), factors=128, mappings=8)
history = model.fit(data.transformed_pairs(data.load("dots"), moves), epochs=3, verbose=0)

pipeline = make_pipeline(PairEncoder(model), StandardScaler(), LogisticRegression())
pairs = np.stack([x, y], axis=1)
few_labels = cross_val_score(pipeline, pairs[:50], directions[:50], cv=5).mean()
print(f"Accuracy from 40 labels: {few_labels:.1%}")

# %%
figure = plots.code_space(model.encode(x, y), directions)
figure.savefig("layers_codes.png")
figure
