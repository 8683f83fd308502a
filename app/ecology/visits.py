"""The completeness of each species in a snapshot."""

import numpy as np

from app.catalogue.index.evidence import BurstTable
from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.filters import UNDATED, BoolArray, IntArray, ResultFilter
from app.domain.review.completeness import Completeness
from app.domain.review.relabeling import SPECIES_CODE_OFFSET
from app.domain.survey import IndependenceInterval
from app.ecology.completeness import (
    UNLIKELY_PROBABILITY,
    BurstEvidence,
    FloatArray,
    compute_sample_keys,
    estimate_unfound,
)
from app.ecology.events import Events

# How many earlier bursts of its station a burst is compared with. 15 fit into 30 minutes.
_MAX_NEIGHBOR_COUNT = 16


def collect_evidence(
    table: BurstTable, label_code: int, probabilities: FloatArray | None
) -> BurstEvidence:
    observations = table.snapshot.observations
    surprise_mask = observations.present_mask & (observations.label_codes == label_code)
    surprise_mask &= observations.model_probabilities < UNLIKELY_PROBABILITY
    return BurstEvidence(
        np.zeros(len(table.blank_mask)) if probabilities is None else probabilities,
        named_mask=table.get_named_mask(label_code),
        confirmed_mask=table.get_confirmed_mask(label_code),
        pending_mask=table.get_pending_mask(label_code),
        blank_mask=table.blank_mask,
        surprise_mask=table.mask_images(observations.image_ids[surprise_mask]),
        sample_keys=compute_sample_keys(table.first_image_ids),
    )


def compute_completeness(
    snapshot: ResultSnapshot,
    result_filter: ResultFilter,
    events: Events,
    scope_mask: BoolArray,
    station_indices: IntArray,
    independence: IndependenceInterval,
) -> dict[str, Completeness]:
    """Return the completeness of each species that `result_filter` allows, by name.

    `events` must include the unverified ones. `scope_mask` and `station_indices` are by image id.
    """
    table = BurstTable(snapshot, result_filter.threshold)
    in_scope = table.mask_images(np.flatnonzero(scope_mask))
    # A named burst that is in no event is undated, or lies in a clock jump.
    is_untimed = in_scope & ~table.mask_images(events.record_image_ids)
    neighbors = _find_neighbors(table, station_indices, 60 * independence.minutes)
    completeness = {}
    for name, code in snapshot.label_codes.items():
        if code <= SPECIES_CODE_OFFSET or result_filter.label not in (None, name):
            continue
        probabilities = table.get_stored_probabilities(code)
        evidence = collect_evidence(table, code, probabilities)
        confirmed_flags = np.append(
            events.confirmed_mask[events.label_codes == code],
            evidence.confirmed_mask[is_untimed & evidence.named_mask],
        )
        weights = _compute_visit_weights(evidence, *neighbors)
        completeness[name] = Completeness(
            name,
            confirmed_count=int(confirmed_flags.sum()),
            unverified_count=int((~confirmed_flags).sum()),
            unfound=None
            if probabilities is None and evidence.pending_mask[in_scope].any()
            else estimate_unfound(evidence.select_bursts(in_scope), weights[in_scope]),
        )
    return completeness


def _find_neighbors(
    table: BurstTable, station_indices: IntArray, interval_seconds: int
) -> tuple[IntArray, IntArray]:
    """Return the earlier and later index of each pair of bursts that could share an event."""
    timestamps = table.snapshot.images["timestamp"]
    starts, ends = timestamps[table.first_image_ids], timestamps[table.last_image_ids]
    stations = station_indices[table.first_image_ids]
    order = np.lexsort([starts, stations])
    order = order[starts[order] != UNDATED]
    pairs = []
    for lag in range(1, _MAX_NEIGHBOR_COUNT + 1):
        earlier, later = order[:-lag], order[lag:]
        is_near = stations[earlier] == stations[later]
        is_near &= starts[later] - ends[earlier] < interval_seconds
        pairs.append(np.stack([earlier[is_near], later[is_near]]))
        if not is_near.any():
            break
    earlier, later = np.hstack(pairs)
    return earlier, later


def _compute_visit_weights(
    evidence: BurstEvidence, earlier: IntArray, later: IntArray
) -> FloatArray:
    """Return the probability that each burst, if it shows the species, starts a new visit."""
    weights = np.ones(len(evidence.probabilities))
    probabilities = np.where(evidence.pending_mask, evidence.probabilities, 0)
    np.minimum.at(weights, later, 1 - probabilities[earlier])
    weights[later[evidence.named_mask[earlier]]] = 0
    weights[earlier[evidence.named_mask[later]]] = 0
    return weights
