"""A linear classifier of box embeddings into the categories and background.

Its weights belong to the embedder and not to a checkpoint. They therefore apply to every model
that has a crop pass, and are no part of a model's digest.
"""

from importlib.resources import files
from typing import NamedTuple

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional

from detector.config.model import BACKGROUND

WEIGHTS_FILENAME = "dinov2-small-categories.safetensors"
# The index of the last logit, which is for whether a box shows a person.
PERSON_OUTPUT = BACKGROUND + 1


class CategoryPredictions(NamedTuple):
    probabilities: Tensor  # (N, 4) over the categories and background
    # (N,) that a person is visible in the box, even if the box is of a horse or a car
    person_probabilities: Tensor


class CategoryClassifier(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        # Zeros draw no random numbers, which would affect training in another thread.
        self.weight = nn.Parameter(torch.zeros(PERSON_OUTPUT + 1, embedding_size))
        self.bias = nn.Parameter(torch.zeros(PERSON_OUTPUT + 1))

    def compute_logits(self, embeddings: Tensor) -> Tensor:
        """Map `embeddings` (N, D) to logits (N, 5)."""
        return functional.linear(embeddings, self.weight, self.bias)

    def forward(self, embeddings: Tensor) -> CategoryPredictions:
        """Classify `embeddings` (N, D)."""
        logits = self.compute_logits(embeddings)
        return CategoryPredictions(
            logits[:, :PERSON_OUTPUT].softmax(dim=1), logits[:, PERSON_OUTPUT].sigmoid()
        )


def load_category_classifier() -> CategoryClassifier:
    """Return the shipped classifier, on the CPU."""
    state_dict = load((files("detector.backbones") / WEIGHTS_FILENAME).read_bytes())
    classifier = CategoryClassifier(state_dict["weight"].shape[1])
    classifier.load_state_dict(state_dict)
    return classifier.requires_grad_(False)
