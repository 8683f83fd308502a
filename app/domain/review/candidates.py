"""Bursts that may show a species, and that nobody has answered."""

from dataclasses import dataclass
from pathlib import Path

from app.domain.records import Box, ImageResult, Observation


@dataclass(frozen=True)
class Candidate:
    result: ImageResult  # the burst's best frame
    box: Box | None  # None if nothing was detected, even below the threshold
    probability: float
    is_sample: bool  # chosen at random, for the estimate of unfound visits
    frame_count: int
    answers: tuple[Observation, ...]  # all that cover the frame, given before or since the ranking


@dataclass(frozen=True)
class CandidateSummary:
    species: str
    output_path: Path
    written_count: int
    pending_count: int
    sample_count: int
    is_trained: bool
