"""Maps the headings of a file of answers, RareCam's own or Timelapse's, to what they hold."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from app.domain.records import ANIMAL, BLANK, PERSON, VEHICLE
from app.domain.text import make_fuzzy_key
from app.formats.exporters.camtrapr import RECORD_COLUMNS
from app.formats.exporters.common import unescape_formula
from app.formats.exporters.csv_table import COLUMNS

# By name, the headings of a column, best first. A row may repeat these, as Species2 and Count2.
_OBSERVATION_HEADINGS = {
    "label": ("label", "answer", "species", "species name", "common name", "animal"),
    "count": ("count", "individual count", "group size", "number of animals", "number"),
    "sex": ("sex", "sex class"),
    "life_stage": ("life stage", "age", "age class"),
    "behaviour": ("behaviour", "behavior"),
    "individual": ("individual", "individual id", "animal id"),
}
_ROW_HEADINGS = {
    "file": ("file", "filename", "filepath", "path", "photo", "image"),
    "folder": ("folder",),
    "station": ("station",),
    "sha256": ("sha256",),
    "notes": ("notes", "note", "comments", "comment", "seq comments", "remarks"),
    # Timelapse's practice template has the last spelling.
    "reviewer": ("reviewer", "analyst", "observer", "analysst"),
    "reviewed_at": ("reviewed at",),
    "starred": ("starred", "star", "favourite", "favorite", "publicity"),
    "second_opinion": ("second opinion", "needs second opinion", "needs a second opinion"),
    "relative_path": ("relative path",),
}
# Only RareCam's CSV export has both.
_EXPORT_HEADINGS = {"reviewed": ("reviewed",), "nearest_species": ("nearest species",)}
_TIMELAPSE_HEADINGS = {
    "root_name": ("root folder",),
    "date_time": ("date time",),
    "date": ("date",),
    "time": ("time",),
}
# Timelapse's checkboxes, by the label that each one states.
_CHECKBOX_HEADINGS = {
    BLANK: ("empty", "blank"),
    PERSON: ("people", "person", "human"),
    VEHICLE: ("vehicle",),
    ANIMAL: ("wildlife", "animal"),
}
# These describe the file or a model's output, so nothing is lost by not importing them.
_DERIVED_KEYS = frozenset(
    map(
        make_fuzzy_key,
        (*COLUMNS, "probability", "random_sample", "frame_count", "DeleteFlag", "ImageQuality",
         "UtcOffset", "Dark", "Sequence", "Episode", "Id"),
    )
)  # fmt: skip
_RESERVED_KEYS = _DERIVED_KEYS - set(map(make_fuzzy_key, ("Dark", "Sequence", "Episode"))) | set(
    map(make_fuzzy_key, (*RECORD_COLUMNS, "RelativePath", "RootFolder", "DateTime"))
)
_TEMPLATE_PREFIX = re.compile(r"^img_", re.IGNORECASE)
_MAX_OBSERVATIONS_PER_ROW = 9

type ColumnIndices = dict[str, list[int]]  # a heading may occur more than once


@dataclass
class ReviewColumns:
    row_columns: ColumnIndices = field(default_factory=dict)
    observation_columns: list[ColumnIndices] = field(default_factory=list)
    field_columns: ColumnIndices = field(default_factory=dict)  # by project-defined field
    label_columns: ColumnIndices = field(default_factory=dict)  # Timelapse's checkboxes, counters
    unknown_indices: list[int] = field(default_factory=list)

    @property
    def is_timelapse(self) -> bool:
        return "relative_path" in self.row_columns

    @property
    def is_export(self) -> bool:
        return self.row_columns.keys() >= _EXPORT_HEADINGS.keys()

    @property
    def score(self) -> int:
        """The number of recognised columns, or 0 if there is no file or no label."""
        has_label = bool(self.observation_columns or self.label_columns)
        column_count = len(self.row_columns) + sum(map(len, self.observation_columns))
        return column_count if "file" in self.row_columns and has_label else 0


def is_reserved_heading(heading: str) -> bool:
    """Return whether a project-defined field called `heading` would clash with another column."""
    return make_fuzzy_key(heading) in _RESERVED_KEYS


def map_columns(
    header: Sequence[str], field_names: Sequence[str], species: Sequence[str]
) -> ReviewColumns:
    """Map `header`. A project's `field_names` take precedence over the alternative headings."""
    indices_by_key = defaultdict(list)
    for index, heading in enumerate(header):
        indices_by_key[_make_heading_key(heading)].append(index)

    def take_columns(headings: Mapping[str, tuple[str, ...]], suffix: str = "") -> ColumnIndices:
        columns = {}
        for name, alternatives in headings.items():
            keys = (_make_heading_key(heading + suffix) for heading in alternatives)
            if key := next((key for key in keys if key in indices_by_key), None):
                columns[name] = indices_by_key.pop(key)
        return columns

    columns = ReviewColumns(field_columns=take_columns({name: (name,) for name in field_names}))
    columns.row_columns = take_columns(_ROW_HEADINGS | _EXPORT_HEADINGS)
    first = take_columns(_OBSERVATION_HEADINGS)
    numbered = [
        take_columns(_OBSERVATION_HEADINGS, str(number))
        for number in range(1, _MAX_OBSERVATIONS_PER_ROW + 1)
    ]
    if first.keys().isdisjoint(numbered[0]):
        first |= numbered.pop(0)
    for group in (first, *numbered):
        if "label" in group:
            columns.observation_columns.append(group)
        else:
            columns.unknown_indices += [index for indices in group.values() for index in indices]
    if columns.is_timelapse:
        columns.row_columns |= take_columns(_TIMELAPSE_HEADINGS)
        columns.label_columns = take_columns(
            {**{name: (name, f"{name} count") for name in species}, **_CHECKBOX_HEADINGS}
        )
    columns.unknown_indices += [
        index
        for key, indices in indices_by_key.items()
        if key and key not in _DERIVED_KEYS
        for index in indices
    ]
    return columns


@lru_cache(maxsize=1024)
def _make_heading_key(heading: str) -> str:
    return make_fuzzy_key(_TEMPLATE_PREFIX.sub("", unescape_formula(heading.lstrip("# "))))
