"""Relinking scan roots that have moved, or whose drive is mounted at another path.

A root is recognized by the contents of a sample of its files, never by name.
"""

import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from app.catalogue.queries import files, scan_roots
from app.domain.outcomes import RelinkSummary, RootMove
from app.domain.text import encode_path
from app.errors import UserError
from app.media import discovery, paths
from app.workflows.project.fingerprints import FileState, check_file
from app.workflows.project.lifecycle import Project

FINGERPRINT_SAMPLE_SIZE = 12
# Larger, because a user who relinks a directory may have deleted most of its blank images.
MANUAL_FINGERPRINT_SAMPLE_SIZE = 60


def relink_directory(project: Project, directory: Path) -> RelinkSummary:
    """Relink, at the user's request, every root whose images are now in or near `directory`.

    Raise `UserError` if no root moved there and none is linked there already.
    """
    directory = discovery.require_directory(directory)
    moves = relink_moved_roots(project, directory, is_manual=True)
    if not moves and not any(
        _match_fingerprints(sample, Path(root.path))
        for root, sample in _sample_roots(project, FINGERPRINT_SAMPLE_SIZE).items()
        if Path(root.path).is_relative_to(encode_path(directory))
    ):
        raise UserError(
            f"{directory} holds none of the scanned folders that have moved as a whole. Choose "
            "where one is now, or scan this one."
        )
    return RelinkSummary(directory, moves)


def relink_moved_roots(
    project: Project, directory: Path, is_manual: bool = False
) -> list[RootMove]:
    """Relink the roots whose images are now in or near `directory`, and return the moves.

    `is_manual` means that the user asked for it, in which case one matching file is sufficient.
    """
    moves = _detect_moves(
        project, lambda root: _list_candidate_directories(root.path, [directory]), is_manual
    )
    # Two drives often swap letters, so look for the other roots at the paths just vacated.
    if vacated := [
        Path(old_path) for old_path, _ in moves.values() if Path(old_path).is_absolute()
    ]:
        moves |= _detect_moves(
            project,
            lambda root: (
                [] if root.id in moves else _list_candidate_directories(root.path, vacated)
            ),
            is_manual,
        )
    return _store_moves(project, moves, is_manual)


def relink_relative_roots(project: Project) -> None:
    """Relink the roots that moved with `project`. A root whose original remains is unchanged."""

    def list_candidates(root: scan_roots.ScanRootRecord) -> list[Path]:
        path = Path(os.path.normpath(project.directory / (root.relative_path or root.path)))
        return [path] if root.relative_path and path != Path(root.path) else []

    _store_moves(project, _detect_moves(project, list_candidates, is_manual=False))


def find_displaced_root_ids(project: Project, directory: Path) -> list[int]:
    """Return the ids of roots stored at `directory` whose images another root has replaced."""
    root_ids = [
        root.id
        for root in project.run_query(scan_roots.list_scan_roots)
        if root.path == encode_path(directory)
    ]
    if len(root_ids) < 2:
        return []
    displaced_ids = [
        root_id
        for root_id in root_ids
        if not _match_fingerprints(
            project.run_query(files.sample_fingerprints, root_id, FINGERPRINT_SAMPLE_SIZE),
            directory,
        )
    ]
    return displaced_ids if len(displaced_ids) < len(root_ids) else []


def _detect_moves(
    project: Project,
    list_candidates: Callable[[scan_roots.ScanRootRecord], list[Path]],
    is_manual: bool,
) -> dict[int, RootMove]:
    """Return, by root id, a move to the best matching directory from `list_candidates(root)`.

    That directory must match most of the sampled files, or at least one if `is_manual`.
    """
    sample_size = MANUAL_FINGERPRINT_SAMPLE_SIZE if is_manual else FINGERPRINT_SAMPLE_SIZE
    moves = {}
    for root, sample in _sample_roots(project, sample_size).items():
        matches = {path: _match_fingerprints(sample, path) for path in list_candidates(root)}
        best_path = max(matches, key=lambda path: len(matches[path]), default=None)
        min_match_count = 1 if is_manual else len(sample) // 2 + 1
        if best_path is None or len(matches[best_path]) < min_match_count:
            continue
        # Probe the stored path last, because a disconnected network drive is slow to time out.
        old_matches = _match_fingerprints(sample, Path(root.path))
        new_path = encode_path(best_path.resolve())
        # Require a strict superset so that no file is lost. On a tie, return from a copy to the
        # original directory.
        if old_matches < matches[best_path] or (
            old_matches == matches[best_path] and new_path == root.former_path
        ):
            moves[root.id] = RootMove(old_path=root.path, new_path=new_path)
    return moves


def _sample_roots(
    project: Project, size: int
) -> dict[scan_roots.ScanRootRecord, list[files.FileFingerprint]]:
    with project.catalogue.begin_read() as session:
        return {
            root: files.sample_fingerprints(session, root.id, size)
            for root in scan_roots.list_scan_roots(session)
        }


def _store_moves(
    project: Project, moves: dict[int, RootMove], is_manual: bool = False
) -> list[RootMove]:
    if moves:
        with (
            project.history.record_edit("Relink a folder")
            if is_manual
            else project.catalogue.begin_write()
        ) as session:
            for root_id, move in moves.items():
                scan_roots.move_scan_root(session, root_id, move.new_path, project.directory)
    return list(moves.values())


def _list_candidate_directories(old_path: str, search_directories: list[Path]) -> list[Path]:
    """Return the existing directories to which the root at `old_path` may have moved.

    They are `search_directories` and their ancestors, joined with ever longer tails of `old_path`.
    """
    # `old_path` may come from another operating system, and Windows paths accept both separators.
    parsed_path = PureWindowsPath(old_path)
    parts = parsed_path.parts[1:] if parsed_path.anchor else parsed_path.parts
    candidates = dict.fromkeys(
        ancestor.joinpath(*parts[start:])
        for directory in search_directories
        for ancestor in (directory, *directory.parents)
        for start in range(len(parts), -1, -1)
    )
    return [
        path for path in candidates if path != Path(old_path) and paths.to_os_path(path).is_dir()
    ]


def _match_fingerprints(
    sample: list[files.FileFingerprint], directory: Path
) -> set[files.FileFingerprint]:
    return {
        file
        for file in sample
        if check_file(directory / file.path, file, trust_mtime=False) is FileState.PRESENT
    }
