# %% [markdown]
# # A first model, and what CIR changes
#
# A gated autoencoder looks at two images and encodes how one was turned into the other. Here it
# learns rotation from small digits, and is never told an angle.

# %%
import keras

import keras_gae
from keras_gae import data, plots, transforms
from keras_gae.evaluation import evaluate

keras.utils.set_random_seed(0)
images = data.load("digits")
turns = transforms.Rotation(values=range(-180, 180, 20))
pairs = data.transformed_pairs(images, turns)  # Each epoch has one fresh pair of each image.

# %% [markdown]
# A model arrives built and compiled. Content-invariance regularisation (CIR) is on by default: a
# pair is also decoded with the code of a similar pair, so a code that describes the digit is
# punished. We train one model with it and one without.

# %%
model = keras_gae.TiedGatedAutoencoder((16, 16), factors=64, mappings=16)
plain = keras_gae.TiedGatedAutoencoder((16, 16), factors=64, mappings=16, cir=None)
for one in (model, plain):
    one.fit(pairs.repeat(), steps_per_epoch=1200, verbose=0)

# %% [markdown]
# The filters come in pairs, a quarter of a wave apart. A rotation of the image turns each pair's
# response by a multiple of the angle.

# %%
figure = plots.filters(model, count=32)
figure.savefig("first_model_filters.png")
figure

# %% [markdown]
# Labels are needed only to score the models. `msre` is the error of a pair with its own code, and
# `mscre` with the code of another digit at the same angle. With CIR the two are close: the code
# holds the angle and nothing else.

# %%
test = x, y, angles = data.labelled_pairs(data.load("digits", "test"), turns, seed=1)
reference = data.labelled_pairs(images, turns)
scores = {}
for name, one in {"with CIR": model, "without": plain}.items():
    scores[name] = evaluate(one, test, reference=reference, period=360)
    print(f"{name:9}", {metric: round(value, 3) for metric, value in scores[name].items()})

# %% [markdown]
# `dbi` is lower with CIR too: the codes of one angle lie closer together. Here they are along two
# of their 16 axes, on which opposite angles may fall together.

# %%
figure = plots.code_space(model.encode(x, y), angles, period=360)
figure.savefig("first_model_codes.png")
figure

# %% [markdown]
# So a code carries over to other images, which is an analogy: a is to b as c is to d.

# %%
figure = plots.analogies(model, x[:10], y[:10], x[10:20])
figure.savefig("first_model_analogies.png")
figure
