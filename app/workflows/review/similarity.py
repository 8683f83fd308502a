"""Similarity search of detection crops, from stored embeddings only.

A binary hash holds the sign bits of an embedding. The Hamming distance between two hashes
approximates the angle between their embeddings.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index import chunks, hashing
from app.catalogue.queries import detections, images
from app.domain import filters, records
from app.workflows.project.lifecycle import Project, wrap_query
from detector.config.model import CATEGORIES

MAX_SIMILAR_RESULTS = 2000
# Hashes are approximate, so more candidates than results are reranked by cosine similarity.
RERANK_CANDIDATE_COUNT = 4000

get_crop_boxes = wrap_query(images.get_detection_boxes)


@dataclass(frozen=True)
class SimilarityQuery:
    embedder: str
    vector: NDArray[np.float16]  # (D,)


def load_similarity_query(project: Project, box: records.ResultBox) -> SimilarityQuery | None:
    """Return the stored embedding of `box`. Drawn boxes and low-scoring detections have none."""
    with project.catalogue.begin_read() as session:
        if box.detection_id is None or not (
            embedder := images.find_embedder(session, box.detection_id)
        ):
            return None
        _, embeddings = detections.load_embeddings(session, [box.detection_id], embedder)
        return SimilarityQuery(embedder, embeddings[0])


def find_similar_detections(project: Project, query: SimilarityQuery) -> filters.IntArray:
    """Return detection ids by descending similarity to `query`, whatever their scores."""
    query_hash = hashing.compute_hashes(query.vector[None])[0]
    embedder_code = chunks.compute_embedder_code(query.embedder)
    # A key has the distance in its high 32 bits and the id in its low 32, so one sort ranks ids.
    sort_keys = [np.zeros(0, np.int64)]
    for crops in project.snapshot_cache.iterate_crops():
        distances = hashing.compute_hamming_distances(crops["binary_hash"], query_hash).astype(
            np.int64
        )
        sort_keys.append(
            (distances << 32 | crops["detection_id"])[crops["embedder_code"] == embedder_code]
        )
    candidate_ids = np.sort(np.concatenate(sort_keys))[:RERANK_CANDIDATE_COUNT] & (2**32 - 1)
    detection_ids, embeddings = project.run_query(
        detections.load_embeddings, candidate_ids.tolist(), query.embedder
    )
    similarities = embeddings.astype(np.float32).reshape(-1, len(query.vector)) @ query.vector
    return np.array(detection_ids, np.int64)[
        np.argsort(-similarities, kind="stable")[:MAX_SIMILAR_RESULTS]
    ]


def load_animal_crops(project: Project) -> chunks.Columns:
    """Return the index columns of animal boxes that reach their threshold, by descending score.

    Overridden detections are included. Hashes from different embedders are not comparable, so only
    boxes with the same embedder as the last indexed one are returned.
    """
    filtered_chunks = []
    for crops in project.snapshot_cache.iterate_crops(include_overridden=True):
        keep_mask = (crops["category"] == CATEGORIES.index(records.ANIMAL)) & (
            crops["score"] >= crops["threshold"]
        )
        filtered_chunks.append({name: column[keep_mask] for name, column in crops.items()})
    embedder_codes = np.concatenate([chunk["embedder_code"] for chunk in filtered_chunks])
    scores = np.concatenate([chunk["score"] for chunk in filtered_chunks])
    indices = np.flatnonzero(embedder_codes == embedder_codes[-1:])
    indices = indices[np.argsort(-scores[indices], kind="stable")]
    # Popping one column at a time avoids holding all hashes of a large survey twice.
    return {
        name: np.concatenate([chunk.pop(name) for chunk in filtered_chunks])[indices]
        for name in list(filtered_chunks[0])
    }
