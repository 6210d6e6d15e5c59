# %% [markdown]
# # A transformation that is not an image's
#
# A model takes vectors as well as images. Two microphones hear the same noise, one a little later.
# We learn the delay from unlabelled recordings.

# %%
import keras
import numpy as np

import keras_gae
from keras_gae import plots

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
LENGTH = 64


def record(count):
    """Two windows on the same smooth noise, and the delay of the second, in samples."""
    frequencies = np.fft.rfftfreq(2 * LENGTH)
    low_pass = np.exp(-((frequencies / 0.2) ** 2))
    spectra = np.fft.rfft(rng.normal(size=(count, 2 * LENGTH))) * low_pass
    delays = rng.uniform(-5, 5, count)
    delayed = spectra * np.exp(-2j * np.pi * frequencies * delays[:, None])
    first, second = np.fft.irfft([spectra, delayed])[..., :LENGTH]
    return first, second, delays


# %% [markdown]
# Ready-made pairs go into `fit` as two arrays.

# %%
x, y, _ = record(50_000)
model = keras_gae.TiedGatedAutoencoder((LENGTH,), factors=64, mappings=8)
history = model.fit(x, y, batch_size=250, epochs=5, verbose=0)

# %% [markdown]
# The filters have become waves, each above its partner: a delay turns their phase.

# %%
figure = plots.filters(model, count=8)
figure.savefig("signals_filters.png")
figure

# %% [markdown]
# A hundred pairs of known delay teach the model our unit. Delays are not cyclic, so there is no
# `period`.

# %%
estimator = keras_gae.calibrate(model, *record(100))
x, y, delays = record(1000)
result = estimator.estimate(x, y)
error = np.abs(result["value"] - delays).mean()
print(f"Mean error: {error:.3f} samples")

# %% [markdown]
# The confidence tells recordings of one sound from recordings of two.

# %%
related = result["confidence"].mean()
unrelated = estimator.estimate(x, y[::-1])["confidence"].mean()
print(f"Mean confidence: {related:.2f} for one sound, {unrelated:.2f} for two")

# %% [markdown]
# An analogy delays a third signal as the second was delayed.

# %%
figure = plots.analogies(model, x[:4], y[:4], x[4:8])
figure.savefig("signals_analogies.png")
figure
