"""Formats a field sheet's covariates for camtrapR, Camtrap DP and GeoJSON."""

import re
from collections.abc import Iterable, Mapping, Sequence

from app.domain.text import convert_to_words, make_name_key
from app.ecology.analysis import Analysis
from app.ecology.effort import DeploymentPeriod
from app.formats.exporters.common import BOOLEAN_TEXT, escape_formula

# A leading zero marks an identifier.
_NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?")
# The separator of 1.250 or 1,250 may be a decimal one or separate thousands.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"-?[1-9][0-9]{0,2}([.,])[0-9]{3}")
# Camtrap DP's deployment fields, by the words of a heading without its unit.
_FIELD_PATTERNS = {
    "habitat": "habitat( type)?",
    "setupBy": "set ?up by|(deployed|installed|set) by",
    "cameraModel": "(camera )?(make (and )?)?model",
    "cameraHeight": "(camera |cam |mounting )?height( (in )?c?m)?",
    "cameraHeading": "(camera )?(heading|bearing|azimuth)( deg(rees)?)?",
    "detectionDistance": "detection distance( (in )?c?m)?",
    "baitUse": "(bait(ed)?|lure)( used?| type| y n)?",
}
_METER_FIELDS = {"cameraHeight", "detectionDistance"}
_METERS_BY_UNIT = {"m": 1.0, "cm": 0.01}
_NO_BAIT_PATTERN = re.compile(
    r"(no|not|none|nil|nothing|without)\b.*|n|f|false|0|un ?baited|control|absent"
)
_UNKNOWN_BAIT_PATTERN = re.compile(r"|unknown|unsure|not (known|recorded|sure)|no data")


class CovariateColumns:
    """The covariate columns of a table that also has the columns `reserved_headings`."""

    def __init__(
        self, analysis: Analysis, reserved_headings: Iterable[str], is_exact: bool
    ) -> None:
        self.selection = analysis.select_covariates(is_exact)
        used_keys = set(map(make_name_key, reserved_headings))
        self.headings: list[str] = []
        for heading in self.selection.names:
            while make_name_key(heading) in used_keys:
                heading += " (field sheet)"
            used_keys.add(make_name_key(heading))
            self.headings.append(heading)
        rows = [
            self.selection.combine_values([record.covariates])
            for record in analysis.deployment_records
        ]
        self._numeric_names = {
            name
            for name in self.selection.names
            if _is_numeric_column([row[name] for row in rows if row[name]])
        }

    @property
    def csv_headings(self) -> list[str]:
        return [escape_formula(heading) or "" for heading in self.headings]

    def parse_values(self, sources: Iterable[Mapping[str, str]]) -> list[float | str | None]:
        """Return a value per heading: a number if its whole column is numeric, None if empty."""
        return [
            number
            if name in self._numeric_names and (number := parse_number(text)) is not None
            else text or None
            for name, text in self.selection.combine_values(sources).items()
        ]

    def format_r_cells(self, periods: Iterable[DeploymentPeriod]) -> list[float | str | None]:
        return [
            "NA" if value is None else escape_formula(value) if isinstance(value, str) else value
            for value in self.parse_values(period.covariates for period in periods)
        ]


def parse_number(text: str) -> float | None:
    if not _NUMBER_PATTERN.fullmatch(text):
        return None
    return int(text) if text.lstrip("-").isdecimal() else float(text.replace(",", "."))


def _is_numeric_column(texts: Sequence[str]) -> bool:
    """Return whether all `texts` are numbers. Another cell must settle each ambiguous separator."""
    matches = list(map(_AMBIGUOUS_NUMBER_PATTERN.fullmatch, texts))
    settled_text = "".join(text for text, match in zip(texts, matches, strict=True) if not match)
    return all(map(_NUMBER_PATTERN.fullmatch, texts)) and all(
        match[1] in settled_text for match in matches if match
    )


def build_deployment_fields(
    analysis: Analysis, period: DeploymentPeriod, is_exact: bool
) -> dict[str, object]:
    """Return the Camtrap DP deployment fields that the covariates of `period` fill.

    Every covariate is in `deploymentTags`. A standard field is filled too if its value is certain.
    """
    values = analysis.select_covariates(is_exact).combine_values([period.covariates])
    fields: dict[str, object] = {}
    tags = []
    for name, text in values.items():
        if not text:
            continue
        # A bar separates tags, and the first colon ends a key.
        tags.append(f"{name.replace(':', ' ')}:{text}".replace("|", "/"))
        words = convert_to_words(name)
        for field, pattern in _FIELD_PATTERNS.items():
            if re.fullmatch(pattern, words) and fields.get(field) is None:
                fields[field] = _convert_value(field, name, text)
    return fields | {"deploymentTags": escape_formula(" | ".join(tags))}


def _convert_value(field: str, heading: str, text: str) -> object:
    if field in _METER_FIELDS:
        return _parse_meters(field, heading, text)
    if field == "cameraHeading":
        degrees = parse_number(text.removesuffix("°"))
        return round(degrees) if degrees is not None and 0 <= degrees <= 360 else None
    if field == "baitUse":
        words = convert_to_words(text)
        is_baited = not _NO_BAIT_PATTERN.fullmatch(words)
        return None if _UNKNOWN_BAIT_PATTERN.fullmatch(words) else BOOLEAN_TEXT[is_baited]
    return escape_formula(text)


def _parse_meters(field: str, heading: str, text: str) -> float | None:
    """Return `text` in meters, or None unless it or `heading` states the unit."""
    number_text = text.rstrip("cm ")
    unit = text.removeprefix(number_text).strip() or convert_to_words(heading).split()[-1]
    scale = _METERS_BY_UNIT.get(unit, 1.0 if heading == field else None)
    number = parse_number(number_text)
    return None if scale is None or number is None or number < 0 else round(number * scale, 4)
