from pathlib import Path

import pytest

from app.domain.outcomes import ExportSummary, ModelProvenance, RelinkSummary, RootMove
from app.domain.survey import ExportFormat
from app.reporting import outcomes


@pytest.mark.parametrize(
    ("file_format", "fields", "expected"),
    [
        ("csv", {"threshold": 0.5}, "Exported 3 photos to out, at a threshold of 0.5."),
        ("report", {}, "Exported the report to out. Coordinates are rounded to 0.1°."),
        (
            "megadetector",
            {"base_directory": "D:", "skipped_count": 1},
            "Exported 3 photos to out. Its paths start at D:. Left out 1 photo whose path a later "
            "card has reused.",
        ),
        (
            "camtrapr",
            {"skipped_count": 2},
            "Exported 3 events to out. It holds the stations' exact coordinates, so keep it for "
            "your own analysis. Left out 2 photos with no date or a clock jump.",
        ),
        (
            "copies",
            {"private_count": 1, "skipped_count": 2},
            "Exported 3 photos to out. Left out 1 photo that may show a person. Left out 2 photos "
            "that could not be read.",
        ),
    ],
)
def test_format_export_summary_includes_format_specific_remarks(file_format, fields, expected):
    summary = ExportSummary(
        file_format=ExportFormat(file_format),
        output_path=Path("out"),
        exact_coordinates=False,
        item_count=3,
        **{"threshold": None} | fields,
    )
    assert outcomes.format_export_summary(summary) == expected


def test_format_relink_summary_joins_moves_with_separator():
    summary = RelinkSummary(Path("new"), [RootMove("a", "b"), RootMove("c", "d")])
    assert outcomes.format_relink_summary(summary) == "a is now at b.\nc is now at d."
    assert outcomes.format_relink_summary(summary, " ") == "a is now at b. c is now at d."
    assert "linked already" in outcomes.format_relink_summary(RelinkSummary(Path("new"), []))


def test_format_model_provenance_lists_detectors_and_classifiers():
    provenance = ModelProvenance({"a": 0.2, "b": 0.35}, ["c", "d"])
    assert outcomes.format_model_provenance(provenance) == (
        "Boxes found by a, at a threshold of 0.2; b, at a threshold of 0.35. "
        "Species named by c and d."
    )
