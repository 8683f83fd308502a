"""Ranking the unreviewed bursts for a species, best to check first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index.bursts import Bursts
from app.catalogue.index.evidence import BurstTable
from app.catalogue.queries import crops, results
from app.catalogue.queries.review import observations
from app.catalogue.queries.species import resolve_species_id
from app.domain.filters import BoolArray, IntArray, ResultFilter
from app.domain.review.candidates import Candidate, CandidateSummary
from app.domain.review.completeness import Completeness
from app.domain.review.relabeling import SPECIES_CODE_OFFSET
from app.ecology.completeness import BurstEvidence, FloatArray, select_random_sample
from app.ecology.visits import collect_evidence
from app.errors import UserError
from app.formats.review_files import write_candidates
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import check_output_file, write_output_file
from app.workflows.project.settings import get_settings
from app.workflows.survey.results import analyze_survey
from app.workflows.verification.answers import has_trained_model
from detector.utils.review_order import compute_review_priority
lazy from app.workflows.models.identification import score_bursts

# The random sample starts after the bursts of at least this probability, or after this many.
SAMPLE_START_PROBABILITY = 0.05
MAX_SAMPLE_START = 200
SAMPLE_PERIOD = 4  # from there on, one burst in this many is from the sample
# Only this many bursts, the best by their stored predictions, are scored again after each answer.
SHORTLIST_SIZE = 2000
_TIE_BREAK_SCALE = 1e-9
_EXPORT_BATCH_SIZE = 2000


@dataclass(frozen=True, eq=False)
class Ranking:
    """The order in which to check bursts. Each is identified by its index: its id less 1."""

    species: str
    bursts: Bursts
    order: IntArray  # the pending bursts
    is_trained: bool  # if not, `order` is by detection score
    # By burst index.
    location_ids: IntArray  # of the best frame
    detection_ids: IntArray  # 0 if the burst has no animal box
    probabilities: FloatArray
    sample_mask: BoolArray

    def keep_bursts(self, previous: Ranking, indices: IntArray) -> Ranking:
        """Return this ranking with the crops and probabilities of `previous` at `indices`."""
        columns = {}
        for name in ("location_ids", "detection_ids", "probabilities", "sample_mask"):
            columns[name] = getattr(self, name).copy()
            columns[name][indices] = getattr(previous, name)[indices]
        return replace(self, **columns)


class _BestBoxes(NamedTuple):
    """By burst index. A burst without an animal box has its first frame, and zeros."""

    image_ids: IntArray
    detection_ids: IntArray
    probabilities: FloatArray
    scores: FloatArray
    weights: FloatArray  # the highest of `BurstTable.get_detection_weights`
    embedded_mask: BoolArray


def compute_survey_completeness(
    project: Project, species: str | None = None
) -> dict[str, Completeness]:
    """Return the completeness of `species`, or of every species, in the whole survey."""
    settings = get_settings(project)
    result_filter = ResultFilter(label=species, threshold=settings.threshold)
    return analyze_survey(project, result_filter, settings.independence).completeness


def rank_candidates(project: Project, species: str) -> Ranking:
    """Rank the bursts with the current model, refitted to all the answers so far."""
    species_id = project.run_query(resolve_species_id, species)
    assert species_id is not None
    label_code = species_id + SPECIES_CODE_OFFSET
    snapshot = project.snapshot_cache.get_snapshot()
    table = BurstTable(snapshot, get_settings(project).threshold)
    stored_probabilities = table.get_stored_probabilities(label_code)
    is_trained = stored_probabilities is not None
    evidence = collect_evidence(table, label_code, stored_probabilities)

    best_boxes = _find_best_boxes(table, label_code, evidence, is_trained)
    probabilities = best_boxes.probabilities

    # The detection score breaks ties.
    pending = np.flatnonzero(evidence.pending_mask)
    order = pending[np.lexsort([-best_boxes.scores[pending], -probabilities[pending]])]
    if is_trained and has_trained_model(project):
        shortlist = order[:SHORTLIST_SIZE]
        shortlist = shortlist[best_boxes.embedded_mask[shortlist]]
        if (scores := score_bursts(project, shortlist + 1).get(species_id)) is not None:
            probabilities[shortlist] = scores * best_boxes.weights[shortlist]
        answer_count = int(np.count_nonzero(snapshot.observations.label_codes == label_code))
        priorities = compute_review_priority(probabilities[order], answer_count)
        order = order[np.argsort(-priorities, kind="stable")]
    sample = select_random_sample(evidence) if is_trained else order[:0]
    sample_mask = np.zeros(len(probabilities), np.bool_)
    sample_mask[sample] = True
    return Ranking(
        next(name for name, code in snapshot.label_codes.items() if code == label_code),
        snapshot.bursts,
        _insert_sample(order[~sample_mask[order]], sample, probabilities),
        is_trained,
        snapshot.images["location_id"][best_boxes.image_ids],
        best_boxes.detection_ids,
        probabilities,
        sample_mask,
    )


def _find_best_boxes(
    table: BurstTable, label_code: int, evidence: BurstEvidence, is_trained: bool
) -> _BestBoxes:
    """Find each burst's box that is likeliest to show `label_code`, by the stored predictions."""
    snapshot, rows = table.snapshot, table.animal_rows
    rows = rows[snapshot.boxes["species_id"][rows] == 0]
    image_ids, output_ids, scores, species_scores = (
        snapshot.boxes[name][rows] for name in ("image_id", "output_id", "score", "species_score")
    )
    values = np.where(snapshot.output_codes[output_ids] == label_code, species_scores, 0.0)
    # A box that the model has not judged shows the species as often as the survey's other animals.
    prevalence = (evidence.named_mask.sum() + 0.5) / (np.count_nonzero(~table.blank_mask) + 1)
    values[(output_ids == 0) | (not is_trained)] = min(prevalence, 0.5)
    weights = table.get_detection_weights(rows)
    values = values * weights
    keys = values + _TIE_BREAK_SCALE * scores.astype(np.float64)
    indices = table.get_indices(image_ids)
    best = np.flatnonzero(keys == table.reduce_maximum(image_ids, keys)[indices])[::-1]

    def scatter_best(column: NDArray[Any]) -> NDArray[Any]:
        by_burst = np.zeros(snapshot.bursts.count, column.dtype)
        by_burst[indices[best]] = column[best]
        return by_burst

    best_image_ids = scatter_best(image_ids)
    return _BestBoxes(
        image_ids=np.where(best_image_ids > 0, best_image_ids, table.first_image_ids),
        detection_ids=scatter_best(snapshot.boxes["prediction_id"][rows]),
        probabilities=scatter_best(values),
        scores=scatter_best(scores),
        weights=table.reduce_maximum(image_ids, weights),
        embedded_mask=table.mask_images(image_ids[snapshot.boxes["has_embedding"][rows]]),
    )


def _insert_sample(order: IntArray, sample: IntArray, probabilities: FloatArray) -> IntArray:
    likely_count = np.count_nonzero(probabilities[order] >= SAMPLE_START_PROBABILITY)
    offsets = (SAMPLE_PERIOD - 1) * np.arange(1, len(sample) + 1)
    positions = min(int(likely_count), MAX_SAMPLE_START) + offsets
    return np.insert(order, positions.clip(max=len(order)), sample)


def load_candidates(
    project: Project, ranking: Ranking, burst_indices: Sequence[int]
) -> list[Candidate | None]:
    """Return each of `burst_indices`, or None if its file has left the survey since `ranking`."""
    location_ids = ranking.location_ids[burst_indices].tolist()
    with project.catalogue.begin_read() as session:
        results_by_id = {
            item.location_id: item for item in results.get_results(session, location_ids)
        }
        boxes = crops.get_detection_extents(session, ranking.detection_ids[burst_indices].tolist())
        answers = observations.get_covering_observations(
            session, [result.image_id for result in results_by_id.values()]
        )
    return [
        Candidate(
            result,
            boxes.get(int(ranking.detection_ids[index])),
            float(ranking.probabilities[index]),
            bool(ranking.sample_mask[index]),
            frame_count=len(ranking.bursts.get_image_ids(index + 1)),
            answers=tuple(answers.get(result.image_id, ())),
        )
        if (result := results_by_id.get(location_id))
        else None
        for index, location_id in zip(burst_indices, location_ids, strict=True)
    ]


def export_candidates(
    project: Project,
    species: str,
    output_path: Path,
    limit: int | None = None,
    overwrite: bool = False,
) -> CandidateSummary:
    """Write the first `limit` candidates for `species`, or all of them, to `output_path`."""
    check_output_file(project, output_path, overwrite)
    ranking = rank_candidates(project, species)
    if not ranking.bursts.count:
        raise UserError("There are no bursts to check yet. Scan a folder first.")
    order = ranking.order[:limit]

    def iterate_candidates() -> Iterator[Candidate]:
        for batch in batched(order.tolist(), _EXPORT_BATCH_SIZE, strict=False):
            yield from filter(None, load_candidates(project, ranking, list(batch)))

    with write_output_file(project, output_path, overwrite) as temporary_path:
        write_candidates(iterate_candidates(), temporary_path)
    return CandidateSummary(
        ranking.species,
        output_path,
        written_count=len(order),
        pending_count=len(ranking.order),
        sample_count=int(ranking.sample_mask[order].sum()),
        is_trained=ranking.is_trained,
    )
