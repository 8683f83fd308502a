"""Cosine similarity: dot products, the cosine classifier and query-weighted prototypes.

Equation numbers refer to the AR-FSOD paper. Shapes: N queries and S supports are unit vectors of
size D, and there are K classes. The N axis of a support mask may have size 1.
"""

import torch
from torch import Tensor, nn
from torch.backends import mkldnn
from torch.nn import functional

# oneDNN compiles and caches a kernel per shape, so row counts are padded to a multiple of this.
ONEDNN_BLOCK_ROWS = 128
# Converts cosine similarities to logits.
COSINE_LOGIT_SCALE = 20.0


def compute_dot_products(first: Tensor, second: Tensor) -> Tensor:
    """Return the dot products (N, M) between the rows of `first` (N, D) and `second` (M, D)."""
    is_large = len(first) >= ONEDNN_BLOCK_ROWS and second.numel() > 0
    if is_large and first.is_cpu and mkldnn.is_available() and not torch.is_grad_enabled():
        return _run_onednn_linear(first, second)
    return functional.linear(first, second)


def _run_onednn_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """Return `inputs` (N, D) times the transpose of `weight` (M, D), using a private torch op.

    On AMD processors this is twice as fast as `functional.linear`, but it has no gradient.
    """
    padding = -len(inputs) % ONEDNN_BLOCK_ROWS
    padded = functional.pad(inputs, (0, 0, 0, padding)) if padding else inputs
    return torch.ops.mkldnn._linear_pointwise(padded, weight, None, "none", [], "")[: len(inputs)]


class CosineClassifier(nn.Module):
    """The cosine classifier of FSCE, on which AR-FSOD is based."""

    def __init__(self, input_size: int, class_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(class_count, input_size) / input_size**0.5)

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the cosine similarities (N, K) between `vectors` (N, D) and the class weights."""
        return functional.normalize(vectors) @ functional.normalize(self.weight).T


def compute_support_weights(cosines: Tensor, support_mask: Tensor, sigma: float) -> Tensor:
    """Return Gaussian weights over the supports of one class (equation 3).

    The squared distance between unit vectors is 2 - 2 cos, and a softmax ignores the constant.

    Args:
        cosines: (N, S) query-support similarities.
        support_mask: (N, S) the supports that represent the class for each query.
        sigma: the width of the Gaussian.

    Returns:
        (N, S) weights whose rows sum to 1.
    """
    # A row without supports stays unmasked, because its NaNs would propagate to the gradients.
    excluded_mask = ~support_mask & support_mask.any(dim=1, keepdim=True)
    logits = torch.add(torch.where(excluded_mask, -torch.inf, 0), cosines, alpha=sigma**-2)
    # torch's softmax is ten times slower along a last dimension this short.
    return logits.T.softmax(dim=0).T


def compute_prototype_similarity(
    weights: Tensor, cosines: Tensor, support_cosines: Tensor
) -> Tensor:
    """Return the cosine between each query and its weighted mean of supports (equations 4, 5).

    The mean is not materialized: its norm is computed from `support_cosines`.

    Args:
        weights: (N, S) from `compute_support_weights`.
        cosines: (N, S) query-support similarities.
        support_cosines: (S, S) support-support similarities.

    Returns:
        (N,) similarities.
    """
    squared_norms = torch.linalg.vecdot(compute_dot_products(weights, support_cosines), weights)
    return torch.linalg.vecdot(weights, cosines) * squared_norms.clamp_min(1e-12).rsqrt()


def compute_class_similarities(
    cosines: Tensor,
    supports: Tensor,
    support_mask: Tensor,
    sigma: float,
    requested_mask: Tensor | None = None,
) -> Tensor:
    """Return the similarity of each query to the prototype of each class (equations 3 to 5).

    Args:
        cosines: (N, S) query-support similarities.
        supports: (S, D).
        support_mask: (N, K, S) the supports that represent each class for each query.
        sigma: the width of the Gaussian weights.
        requested_mask: (N, K) the entries to compute, by default all.

    Returns:
        (N, K) similarities, which are 0 where not requested and for a class without supports.
    """
    support_cosines = compute_dot_products(supports, supports)
    similarities = cosines.new_zeros(len(cosines), support_mask.shape[1])
    for class_index, class_mask in enumerate(support_mask.unbind(dim=1)):
        rows = (
            slice(None)
            if requested_mask is None
            else requested_mask[:, class_index].nonzero()[:, 0]
        )
        # Gathering the supports of a class saves time only if they are at most half of all.
        is_used = class_mask.any(dim=0)
        columns = is_used if 2 * is_used.sum() <= len(supports) else slice(None)
        class_cosines = cosines[rows][:, columns]
        weights = compute_support_weights(class_cosines, class_mask[:, columns], sigma)
        similarities[rows, class_index] = compute_prototype_similarity(
            weights, class_cosines, support_cosines[columns][:, columns]
        ) * class_mask.any(dim=1)
    return similarities


def mix_branches(
    classifier_cosines: Tensor, prototype_cosines: Tensor, classifier_weight: float
) -> Tensor:
    """Return the weighted mean (N, K) of two branches' cosines, both (N, K) (equation 6)."""
    return classifier_weight * classifier_cosines + (1 - classifier_weight) * prototype_cosines


def prototype_loss(similarity: Tensor, classes: Tensor, margin: float) -> Tensor:
    """Return the triplet loss against the nearest prototype of another class (equation 8).

    Args:
        similarity: (N, K) query-prototype cosines.
        classes: (N,) the target class of each query.
        margin: the hinge margin, in squared distance.

    Returns:
        A scalar, which is 0 if K is 1.
    """
    squared_distances = 2 - 2 * similarity
    target_mask = functional.one_hot(classes, similarity.shape[1]).bool()
    hardest_negatives = squared_distances.masked_fill(target_mask, torch.inf).amin(dim=1)
    return (squared_distances[target_mask] - hardest_negatives + margin).clamp_min(0).mean()
