"""The order in which to review the bursts that may show a species."""

import numpy as np
from numpy.typing import NDArray

# The probability at which an answer changes the most labels: just under that which names a burst.
PEAK_PRIORITY_PROBABILITY = 0.3
# At first, a certain burst has the priority of a burst with this probability.
CERTAIN_PRIORITY = 0.15
# Between these answer counts, the order changes to descending probability.
EXPLORATION_ANSWER_COUNTS = (24, 48)


def compute_review_priority(
    probabilities: NDArray[np.floating], answer_count: int
) -> NDArray[np.float64]:
    """Return priorities (B,) for bursts with `probabilities` (B,). Review the highest first.

    While the species' `answer_count` is low, uncertain bursts come first, because their answers
    correct the classifier. The near-certain ones follow, and then the unlikely ones.
    """
    peak = PEAK_PRIORITY_PROBABILITY
    certain_priority = np.interp(answer_count, EXPLORATION_ANSWER_COUNTS, (CERTAIN_PRIORITY, 1))
    return np.interp(probabilities, (0, peak, 1), (0, peak, certain_priority))
