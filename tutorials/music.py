# %% [markdown]
# # Intervals and transposition in music
#
# A passage and its transposition differ by one interval, whatever the notes. A gated autoencoder
# learns that from piano rolls, and is never told what a semitone is.
#
# For Bach's chorales, put `jsb-chorales-16th.json` from
# <https://github.com/czhuang/JSB-Chorales-dataset> in the current folder. The data is by
# N. Boulanger-Lewandowski, Y. Bengio and P. Vincent (ICML 2012), in this version by C.-Z. A. Huang.
# Without the file, we make up progressions of chords.

# %%
import json
import os
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

import keras_gae
from keras_gae import data

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
ROWS, LOWEST, PITCHES = 8, 24, 72


def progression():
    """Forty major and minor chords over a bass, as MIDI pitches, a row each sixteenth note."""
    chords = zip(rng.integers(48, 73, 40), rng.integers(3, 5, 40), strict=True)
    return [[root - 12, root, root + third, root + 7] for root, third in chords for _ in range(4)]


path = Path(os.environ.get("KERAS_GAE_TEST_DATA", "."), "jsb-chorales-16th.json")
if path.exists():
    pieces = json.loads(path.read_text())
else:
    pieces = {split: [progression() for _ in range(200)] for split in ("train", "test")}
print("Bach's chorales" if path.exists() else "Made-up chords")

# %% [markdown]
# A passage is a binary image: eight sixteenth notes by 72 pitches. That leaves an octave free on
# each side of the music, so no transposition loses a note.


# %%
def passages(split):
    rolls = []
    for piece in pieces[split]:
        roll = np.zeros((len(piece), PITCHES), "uint8")
        for row, notes in zip(roll, piece, strict=True):
            row[np.array(notes, int) - LOWEST] = 1
        rolls += [roll[start : start + ROWS] for start in range(0, len(roll) - ROWS + 1, 4)]
    return np.array([roll for roll in rolls if roll.any()])


train, test = passages("train"), passages("test")

# %% [markdown]
# A transformation of our own is a plain function. Training uses only the rolls that it gives; the
# intervals are for scoring.


# %%
def transpose(rolls, rng):
    semitones = rng.integers(-12, 13, len(rolls))
    sources = (np.arange(PITCHES) - semitones[:, None, None]) % PITCHES
    return np.take_along_axis(rolls, sources, axis=2), semitones


model = keras_gae.TiedGatedAutoencoder((ROWS, PITCHES), factors=512, mappings=32)
pairs = data.transformed_pairs(train, transpose, batch_size=100)
history = model.fit(pairs.repeat(), steps_per_epoch=600, verbose=0)

# %% [markdown]
# ## The interval between two passages
#
# Pairs that are one interval apart have nearly one code. So 200 labelled pairs name them all.

# %%
x, y, intervals = data.labelled_pairs(rng.choice(train, 200), transpose)
reader = KNeighborsClassifier(1).fit(model.encode(x, y), intervals)

a, b, intervals = data.labelled_pairs(test, transpose, seed=1)
exact = reader.score(model.encode(a, b), intervals)
print(f"Exact intervals: {exact:.2%} of {len(test)}")

# %% [markdown]
# ## Transposition by analogy
#
# Move c as a was moved to b. This needs no label at all. The same seed draws the same intervals,
# which gives the right answers.

# %%
c, truth, _ = data.labelled_pairs(rng.permutation(test), transpose, seed=1)
answer = model.analogy(a, b, c) > 0.5
f1 = 2 * np.sum(answer * truth) / (answer.sum() + truth.sum())
print(f"F1 of the notes: {f1:.3f}")

# %%
figure = Figure(figsize=(8, 3.5), layout="constrained")
rolls = {"a": a, f"b: a by {intervals[0]:+}": b, "c": c, "the answer": answer, "the truth": truth}
for axes, (title, roll) in zip(figure.subplots(1, 5, sharey=True), rolls.items(), strict=True):
    extent = (0, ROWS, LOWEST - 0.5, LOWEST + PITCHES - 0.5)
    axes.imshow(roll[0].T, "Greys", origin="lower", aspect="auto", extent=extent)
    axes.set_title(title)
figure.supxlabel("sixteenth notes")
figure.supylabel("MIDI pitch")
figure.savefig("music_analogy.png")
figure
