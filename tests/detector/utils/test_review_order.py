import numpy as np
import pytest

from detector.utils.review_order import compute_review_priority


@pytest.mark.parametrize(
    ("answer_count", "expected"), [(0, [0.45, 0.7, 0.99, 0.02]), (48, [0.99, 0.7, 0.45, 0.02])]
)
def test_uncertain_bursts_come_first_until_there_are_enough_answers(answer_count, expected):
    probabilities = np.array([0.02, 0.45, 0.7, 0.99])

    priorities = compute_review_priority(probabilities, answer_count)

    assert probabilities[np.argsort(-priorities)].tolist() == expected
