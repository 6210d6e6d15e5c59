"""Pictures of what a model has learned.

Each function returns a Matplotlib figure, to save with `figure.savefig(path)` or to show as the
last line of a notebook cell. None touches pyplot's global state.
"""

from keras_gae.plots.charts import code_space, motion
from keras_gae.plots.overlays import alignment
from keras_gae.plots.tiles import AnalogyCallback, analogies, filters, sweep

__all__ = ["AnalogyCallback", "alignment", "analogies", "code_space", "filters", "motion", "sweep"]
