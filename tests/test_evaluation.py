import numpy as np
import pytest

from keras_gae.evaluation import evaluate

pytestmark = pytest.mark.core


class Oracle:
    """Takes x for the code; its error is the squared distance from the pair's own code, plus 1."""

    def encode(self, x, y):
        return x

    def reconstruction_error(self, x, y, codes=None):
        return 1 + ((x - codes) ** 2).sum(axis=1)


def pairs(codes, values):
    codes = np.array(codes, float).reshape(len(values), -1)
    return codes, codes, np.array(values)


REFERENCE = pairs(np.repeat([0, 10, 20], 5), np.repeat([-180, 0, 170], 5))


def test_metrics_match_a_worked_example():
    # The last pair has no partner, and is taken for 0°: a flip.
    test = pairs([-1, 1, 18, 22, 10], [-180, -180, -170, -170, 100])
    ratios = [(1 + 2) / 20, (1 + 0) / 10, (2 + 0) / 10]
    assert evaluate(Oracle(), test, REFERENCE) == pytest.approx(
        {
            "msre": 1,
            "mscre": 1 + (4 + 4 + 16 + 16) / 4,
            "dbi": np.mean([max(ratios[:2]), max(ratios[::2]), max(ratios[1:])]),
            "error": (20 + 20 + 100) / 5,
            "flips": 1,
        }
    )
    plain = evaluate(Oracle(), test, REFERENCE, period=None)
    assert (plain["error"], plain["flips"]) == ((340 + 340 + 100) / 5, 0)


def test_the_classifier_takes_a_vote_of_five():
    reference = pairs([0, 0, 1, 1, 1, 2, 2, 9], [10, 10, 20, 20, 20, 10, 10, 0])
    assert evaluate(Oracle(), pairs([0, 0.1, 0.2], [20, 20, 23]), reference)["error"] == 1


def test_a_tied_vote_goes_to_the_nearest_neighbour():
    for values in [0, 10, 20, 30, 40], [10, 10, 20, 30, 30]:
        test = pairs([0, 0.1, 3.9, 4], np.take(values, [0, 0, 4, 4]))
        assert evaluate(Oracle(), test, pairs(range(5), values))["error"] == 0


def test_vector_values_have_a_period_each():
    reference = pairs(np.repeat([0, 10], 5), [(179, 0)] * 5 + [(0, 0)] * 5)
    test = pairs([0, 1, 10, 11], [(-178, 4)] * 2 + [(0, 0)] * 2)
    assert evaluate(Oracle(), test, reference, period=(360, None))["error"] == 5 / 2


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (pairs([0, 1, 2], [0.1, 0.2, 0.3]), "from a list"),
        (pairs([0, 1, 2], [0, 0, 0]), "several values"),
        (pairs([0, 1, 2], [0, 0, np.nan]), "finite"),
        (REFERENCE[:2], "x, y, values"),
        ((*REFERENCE[:2], [0]), "one length"),
    ],
)
def test_bad_pairs_are_refused(test, message):
    with pytest.raises(ValueError, match=message):
        evaluate(Oracle(), test, REFERENCE)
