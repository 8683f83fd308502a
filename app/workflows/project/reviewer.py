"""The reviewer's name. It belongs to the user, since several people may share a project."""

from pathlib import Path

lazy from platformdirs import user_state_path

from app.domain.text import normalize_name
from detector.utils.atomic_io import write_atomically


def get_reviewer_name() -> str:
    """Return the name that new observations get, or "" if the user has not given one."""
    try:
        return normalize_name(_get_name_path().read_text("utf-8", errors="replace"))
    except FileNotFoundError:
        return ""


def set_reviewer_name(name: str) -> None:
    path = _get_name_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(normalize_name(name), "utf-8")


def _get_name_path() -> Path:
    return user_state_path("RareCam", appauthor=False) / "reviewer.txt"
