"""Grouping the boxes of each burst around one or two key boxes.

A group is classified once, from its descriptor, and all its boxes get that result. Every function
takes the boxes of any number of whole bursts, in any order.

Shapes: N boxes with stored embeddings of size D form M groups. C boxes also have a crop embedding
of size E.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.model import CROP_EMBEDDING_SIZE
from detector.config.survey import GROUPING_CONFIG

# The float32 copies of this many embeddings stay in the processor's cache.
_PAIRS_PER_BATCH = 256


@dataclass(frozen=True)
class BoxGroups:
    key_indices: Tensor  # (M,) the index of each group's key box, ascending
    group_indices: Tensor  # (N,) the group of each box
    link_weights: Tensor  # (N,) from 0 for a box unlike its key, such as a bush, to 1
    # (M, D + E) float16: the mean embedding of the group, then the key's crop embedding or zeros
    descriptors: Tensor


def select_key_boxes(burst_ids: Tensor, scores: Tensor, embeddings: Tensor) -> Tensor:
    """Return the ascending indices (M,) of the boxes that represent their bursts.

    They are each burst's best-scoring box, and the confident box that differs most from it, if any
    differs enough to be another species.

    Args:
        burst_ids: (N,) integers.
        scores: (N,) detection scores.
        embeddings: (N, D).
    """
    config = GROUPING_CONFIG
    burst_indices = burst_ids.unique(return_inverse=True)[1]
    first_indices = find_segment_maxima(burst_indices, scores)
    candidate_mask = scores >= config.min_second_key_score
    candidate_mask[first_indices] = False
    candidates = candidate_mask.nonzero()[:, 0]
    similarities = _compute_pair_similarities(
        embeddings, candidates, first_indices[burst_indices[candidates]]
    )
    distinct_mask = similarities <= config.max_second_key_similarity
    candidates, similarities = candidates[distinct_mask], similarities[distinct_mask]
    gains = scores[candidates] * (config.similarity_ceiling - similarities)
    second_indices = candidates[find_segment_maxima(burst_indices[candidates], gains)]
    return torch.cat([first_indices, second_indices]).sort().values


def group_boxes(
    burst_ids: Tensor,
    scores: Tensor,
    embeddings: Tensor,
    crop_indices: Tensor | None = None,
    crop_embeddings: Tensor | None = None,
) -> BoxGroups:
    """Link each box to the most similar key box of its burst.

    The boxes with a crop embedding are the keys. A burst without one uses `select_key_boxes`.

    Args:
        burst_ids: (N,) integers.
        scores: (N,) detection scores.
        embeddings: (N, D).
        crop_indices: (C,) distinct indices of the boxes that have a crop embedding.
        crop_embeddings: (C, E).
    """
    if crop_indices is None or crop_embeddings is None:
        crop_indices, crop_embeddings = torch.zeros(0), torch.zeros(0, CROP_EMBEDDING_SIZE)
    crop_indices = crop_indices.long()
    plain_indices = (~torch.isin(burst_ids, burst_ids[crop_indices])).nonzero()[:, 0]
    plain_keys = select_key_boxes(
        burst_ids[plain_indices], scores[plain_indices], embeddings.index_select(0, plain_indices)
    )
    key_indices = torch.cat([crop_indices, plain_indices[plain_keys]]).sort().values
    group_indices, similarities = _link_boxes(burst_ids, embeddings, key_indices)
    low, high = GROUPING_CONFIG.link_similarity_range
    size = embeddings.shape[1]
    members = (similarities >= high).nonzero()[:, 0]
    member_groups, order = group_indices[members].sort(stable=True)
    sums = functional.embedding_bag(
        members[order],
        embeddings,
        offsets=torch.searchsorted(member_groups, torch.arange(len(key_indices))),
        per_sample_weights=scores[members[order]].clamp_min(1e-3).to(embeddings.dtype),
        mode="sum",
    ).float()
    descriptors = torch.zeros(len(key_indices), size + CROP_EMBEDDING_SIZE, dtype=torch.float16)
    descriptors[:, :size] = functional.normalize(sums)
    descriptors[group_indices[crop_indices], size:] = crop_embeddings.half()
    link_weights = ((similarities - low) / (high - low)).clamp(0, 1)
    return BoxGroups(key_indices, group_indices, link_weights, descriptors)


def find_segment_maxima(segment_ids: Tensor, values: Tensor) -> Tensor:
    """Return the index of the first maximum of `values` (N,) for each of `segment_ids` (N,).

    The result is in ascending order of segment id.
    """
    order = values.argsort(descending=True, stable=True)
    order = order[segment_ids[order].argsort(stable=True)]
    counts = segment_ids[order].unique_consecutive(return_counts=True)[1]
    return order[counts.cumsum(dim=0) - counts]


def _link_boxes(
    burst_ids: Tensor, embeddings: Tensor, key_indices: Tensor
) -> tuple[Tensor, Tensor]:
    """Find each box's nearest key in its burst: (N,) indices into `key_indices`, (N,) cosines."""
    key_bursts, key_order = burst_ids[key_indices].sort(stable=True)
    starts = torch.searchsorted(key_bursts, burst_ids.contiguous())
    counts = torch.searchsorted(key_bursts, burst_ids.contiguous(), right=True) - starts
    # One row for each pair of a box and a key of its burst.
    box_indices = torch.repeat_interleave(counts)
    offsets = torch.arange(len(box_indices)) - (counts.cumsum(dim=0) - counts)[box_indices]
    pair_groups = key_order[starts[box_indices] + offsets]
    # A key is in its own group, even if another key has an equal embedding.
    pair_keys = key_indices[pair_groups]
    similarities = (pair_keys == box_indices).float()
    rows = (~torch.isin(box_indices, key_indices)).nonzero()[:, 0]
    similarities[rows] = _compute_pair_similarities(embeddings, box_indices[rows], pair_keys[rows])
    best = find_segment_maxima(box_indices, similarities)
    return pair_groups[best], similarities[best]


def _compute_pair_similarities(embeddings: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return the dot products (P,) of the rows `first` (P,) and `second` (P,) of `embeddings`."""
    batches = zip(first.split(_PAIRS_PER_BATCH), second.split(_PAIRS_PER_BATCH), strict=True)
    return torch.cat(
        [
            torch.linalg.vecdot(_take_rows(embeddings, a), _take_rows(embeddings, b))
            for a, b in batches
        ]
    )


def _take_rows(embeddings: Tensor, indices: Tensor) -> Tensor:
    # This copies whole rows, and is several times faster than `embeddings[indices]`.
    return embeddings.index_select(0, indices).float()
