"""Divides each deployment's images into seasons, and finds those whose clock had jumped.

A long gap alone is only the end of a season. A jump needs more evidence: a default date, a date in
the future, times that contradict the order of the files, or many years within one card.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.clocks.file_order import CameraFile, make_natural_key, parse_counter
from app.domain.filters import BoolArray, IntArray
from app.domain.survey import SECONDS_PER_DAY, from_epoch_seconds, to_epoch_seconds
from app.ecology.intervals import Interval

_DAY = SECONDS_PER_DAY
_YEAR = 365 * _DAY
MIN_JUMP_SECONDS = 14 * _DAY
# The longest time without an image that still counts as effort, within a card and between cards.
MAX_QUIET_SECONDS = 75 * _DAY
MAX_CARD_GAP_SECONDS = 40 * _DAY
_MIN_REORDERED_JUMP_SECONDS = 180 * _DAY
_MAX_CARD_SECONDS = 5 * _YEAR
_MAX_SURVEY_SECONDS = 15 * _YEAR
_LAST_DEFAULT_YEAR = 2000
_COUNTER_MODULUS = 10_000
# The present is no earlier than this, whatever the computer's clock says.
_MIN_PRESENT = to_epoch_seconds(datetime(2027, 1, 1))


class CardFile(NamedTuple):
    file: CameraFile
    card: tuple[str, ...]  # its absolute directory, without overflow directories


@dataclass(frozen=True, eq=False)
class Season:
    """A deployment's images between two long gaps."""

    deployment_id: int
    image_ids: IntArray  # in time order
    start: int
    end: int  # the time of the last image


@dataclass(frozen=True)
class Timeline:
    seasons: list[Season]  # without the images in clock jumps
    mistimed_mask: BoolArray  # by image id


def build_timeline(
    snapshot: ResultSnapshot,
    sheet_intervals: Mapping[int, Sequence[Interval]],
    load_files: Callable[[list[int]], Mapping[int, CardFile]],
) -> Timeline:
    """Find the seasons and the clock jumps of `snapshot`.

    Args:
        sheet_intervals: By deployment id, the dates that the field sheet has for its station.
        load_files: Returns the files of the given image ids, by image id.
    """
    clusters = _split_at_gaps(snapshot)
    end_ids = [
        int(cluster.image_ids[index])
        for group in clusters.values()
        if len(group) > 1
        for cluster in group
        for index in (0, -1)
    ]
    all_clusters = [cluster for group in clusters.values() for cluster in group]
    detector = _JumpDetector(all_clusters, sheet_intervals, load_files(end_ids))
    seasons = []
    mistimed_mask = np.zeros(len(snapshot.images["timestamp"]), np.bool_)
    for group in clusters.values():
        runs = detector.join_clusters(group)
        trusted = detector.select_trusted(runs)
        seasons += [run for run in runs if run in trusted]
        for run in runs:
            mistimed_mask[run.image_ids] = run not in trusted
    return Timeline(seasons, mistimed_mask)


def _split_at_gaps(snapshot: ResultSnapshot) -> dict[int, list[Season]]:
    """Return each deployment's dated images, split at every gap over `MIN_JUMP_SECONDS`."""
    image_ids = snapshot.bursts.image_ids[: len(snapshot.find_dated_images())]
    times = snapshot.images["timestamp"][image_ids]
    deployment_ids = snapshot.images["deployment_id"][image_ids]
    is_start = (np.diff(times) > MIN_JUMP_SECONDS) | (np.diff(deployment_ids) != 0)
    starts = [0, *(np.flatnonzero(is_start) + 1).tolist()] if len(image_ids) else []
    clusters: dict[int, list[Season]] = {}
    for start, stop in zip(starts, [*starts[1:], len(image_ids)], strict=False):
        key = int(deployment_ids[start])
        clusters.setdefault(key, []).append(
            Season(key, image_ids[start:stop], int(times[start]), int(times[stop - 1]))
        )
    return clusters


def _get_min_reset_gap(run: Season) -> int | None:
    """Return how far before other dates `run` must lie to be a reset, or None if it never is.

    Cameras restart on 1 January, at midnight or at noon. The nearer to that `run` starts, the
    shorter the gap that is needed.
    """
    start = from_epoch_seconds(run.start)
    elapsed = run.start - to_epoch_seconds(datetime(start.year, 1, 1))
    if elapsed < 15 * 60 and run.end - run.start < _DAY:
        return MIN_JUMP_SECONDS
    if elapsed < 3600 or 0 <= elapsed - _DAY // 2 < 10 * 60:
        return 300 * _DAY
    if elapsed < 3 * _DAY or start.year <= _LAST_DEFAULT_YEAR:
        return 2 * _YEAR
    return _MAX_CARD_SECONDS if elapsed < 14 * _DAY else None


class _JumpDetector:
    def __init__(
        self,
        clusters: Sequence[Season],
        sheet_intervals: Mapping[int, Sequence[Interval]],
        files: Mapping[int, CardFile],
    ) -> None:
        self._sheet_intervals = sheet_intervals
        self._files = files
        self._horizon = max(int(time.time()), _MIN_PRESENT) + _YEAR
        # Several cameras may reset to one date, so only plausible dates corroborate each other.
        suspects = [cluster for cluster in clusters if self._is_suspect(cluster)]
        suspect_ends = {cluster.deployment_id: cluster.end for cluster in suspects[::-1]}
        self._plausible = np.array(
            [
                (cluster.deployment_id, cluster.start, cluster.end)
                for cluster in clusters
                if not self._is_suspect(cluster)
                and not 0
                < cluster.start - suspect_ends.get(cluster.deployment_id, cluster.start)
                < _YEAR // 2
            ],
            np.int64,
        ).reshape(-1, 3)

    def join_clusters(self, clusters: Sequence[Season]) -> list[Season]:
        """Join those of one deployment's `clusters` that only a quiet spell separates."""
        runs = [clusters[0]]
        for cluster in clusters[1:]:
            run = runs[-1]
            is_same_card = self._is_same_card(run, cluster)
            max_gap = MAX_QUIET_SECONDS if is_same_card else MAX_CARD_GAP_SECONDS
            if cluster.start - run.end > max_gap or self._is_jump(run, cluster):
                runs.append(cluster)
            else:
                image_ids = np.concatenate([run.image_ids, cluster.image_ids])
                runs[-1] = replace(run, image_ids=image_ids, end=cluster.end)
        return runs

    def select_trusted(self, runs: Sequence[Season]) -> list[Season]:
        """Return those of one deployment's `runs` that no more credible run contradicts."""

        def rank_credibility(run: Season) -> tuple[int, ...]:
            return (
                self._is_in_sheet(run),
                run.start <= self._horizon,
                _get_min_reset_gap(run) is None,
                self._is_corroborated(run),
                not any(self._is_inside(run, other) for other in runs if other is not run),
                run.start,
            )

        trusted: list[Season] = []
        for run in sorted(runs, key=rank_credibility, reverse=True):
            pairs = (sorted((run, other), key=lambda item: item.start) for other in trusted)
            if not self._is_isolated(run) and not any(self._is_jump(*pair) for pair in pairs):
                trusted.append(run)
        return trusted

    def _is_jump(self, earlier: Season, later: Season) -> bool:
        """Return whether the two runs cannot both have true times."""
        if self._is_in_sheet(earlier) and self._is_in_sheet(later):
            return False
        gap = later.start - earlier.end
        reset_gap = None if self._is_in_sheet(earlier) else _get_min_reset_gap(earlier)
        is_long = gap > _MIN_REORDERED_JUMP_SECONDS
        if (is_long or reset_gap is not None) and self._is_reordered(earlier, later):
            return True
        if gap > _MAX_SURVEY_SECONDS or (is_long and earlier.start <= self._horizon < later.start):
            return True
        if reset_gap is not None and gap > reset_gap and not self._is_corroborated(earlier):
            return True
        return (
            gap > _MAX_CARD_SECONDS
            and self._is_same_card(earlier, later)
            and not (self._is_corroborated(earlier) and self._is_corroborated(later))
        )

    def _is_isolated(self, run: Season) -> bool:
        """Return whether `run` has a default or future date, far from the rest of the survey."""
        if not self._is_suspect(run) or self._is_in_sheet(run):
            return False
        others = self._plausible[self._plausible[:, 0] != run.deployment_id, 1:]
        starts, ends = np.array(self._sheet_intervals.get(run.deployment_id) or others).T
        if not len(starts):
            return False
        if run.start > self._horizon:
            return bool(run.start - ends.max() > _YEAR)
        return bool(starts.min() - run.end > max(_get_min_reset_gap(run) or 0, 300 * _DAY))

    def _is_suspect(self, run: Season) -> bool:
        return run.start > self._horizon or _get_min_reset_gap(run) is not None

    def _is_in_sheet(self, run: Season) -> bool:
        intervals = self._sheet_intervals.get(run.deployment_id, ())
        return any(start <= run.end and run.start < end for start, end in intervals)

    def _is_corroborated(self, run: Season) -> bool:
        """Return whether another deployment was taking images at the time of `run`."""
        deployment_ids, starts, ends = self._plausible.T
        is_near = (starts <= run.end + MIN_JUMP_SECONDS) & (ends >= run.start - MIN_JUMP_SECONDS)
        return bool((is_near & (deployment_ids != run.deployment_id)).any())

    def _get_file(self, run: Season, index: int) -> CardFile:
        return self._files[int(run.image_ids[index])]

    def _is_same_card(self, earlier: Season, later: Season) -> bool:
        return self._get_file(earlier, -1).card == self._get_file(later, 0).card

    def _is_reordered(self, earlier: Season, later: Season) -> bool:
        """Return whether the camera wrote some of `earlier` after it had started on `later`."""
        start = self._get_file(later, 0)
        return any(_is_written_after(self._get_file(earlier, index), start) for index in (0, -1))

    def _is_inside(self, run: Season, other: Season) -> bool:
        first, last = (self._get_file(other, index) for index in (0, -1))
        return _is_written_after(self._get_file(run, 0), first) and _is_written_after(
            last, self._get_file(run, -1)
        )


def _is_written_after(card_file: CardFile, other_card_file: CardFile) -> bool:
    """Return whether the paths show that the first file followed the other on one card."""
    file, other = card_file.file, other_card_file.file
    # A reused card repeats its names, and is scanned again later.
    is_scanned_later = file.location_id > other.location_id or len(file.name) != len(other.name)
    if card_file.card != other_card_file.card or file.is_replaced != other.is_replaced:
        return False
    if file.directory != other.directory:
        is_later = make_natural_key(file.directory) > make_natural_key(other.directory)
        return is_later and is_scanned_later and file.root_path == other.root_path
    counter, other_counter = parse_counter(file), parse_counter(other)
    if not counter or not other_counter or counter.prefix != other_counter.prefix:
        return False
    step = counter.value - other_counter.value
    # The way round through 9999 is taken if it is far shorter.
    if abs(step) > 0.9 * _COUNTER_MODULUS:
        return step < 0
    return step > 0 and is_scanned_later
