# %% [markdown]
# # Finding the kinds of transformation
#
# A heap of pairs holds two turns, two shifts and two zooms, but nobody has told us. Codes ignore
# content, so pairs of one kind have nearly the same code, and k-means finds them.

# %%
import keras
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

import keras_gae
from keras_gae import data, plots, transforms

keras.utils.set_random_seed(0)
mixed = transforms.OneOf(
    transforms.Rotation(values=[-30, 30]),
    transforms.Shift(values=[(2, 0), (0, 2)]),
    transforms.Scale(values=[0.8, 1.25]),
)
model = keras_gae.TiedGatedAutoencoder((16, 16), factors=128, mappings=16)
pairs = data.transformed_pairs(data.load("digits"), mixed)
history = model.fit(pairs.repeat(), steps_per_epoch=800, verbose=0)

# %% [markdown]
# How many kinds are there? Take the number of clusters with the best silhouette.

# %%
digits = data.load("digits", "test")
x, y, values = data.labelled_pairs(digits, mixed)
codes = model.encode(x, y)
trials = [KMeans(count, n_init=10, random_state=0).fit(codes) for count in range(2, 11)]
clusters = max(trials, key=lambda trial: silhouette_score(codes, trial.labels_))
print(f"{clusters.n_clusters} kinds")

figure = plots.code_space(codes, clusters.labels_)
figure.savefig("clusters_codes.png")
figure

# %% [markdown]
# What is each kind? Take the pair nearest to the centre of its cluster, and let it act on one
# upright digit: each column is a kind.

# %%
typical = clusters.transform(codes).argmin(axis=0)
figure = plots.analogies(model, x[typical], y[typical], digits[[1] * len(typical)])
figure.savefig("clusters_analogies.png")
figure

# %% [markdown]
# Only now do we look at the truth. The adjusted Rand index is 1 for the right grouping and 0 for a
# random one.

# %%
kinds = np.unique(values, axis=0, return_inverse=True)[1]
agreement = adjusted_rand_score(kinds, clusters.labels_)
differences = (y - x).reshape(len(x), -1)
by_pixels = adjusted_rand_score(
    kinds, KMeans(6, n_init=10, random_state=0).fit_predict(differences)
)
print(f"Adjusted Rand index: {agreement:.3f} from codes, {by_pixels:.3f} from pixel differences")
