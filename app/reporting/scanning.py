"""User-facing text for scans and detection imports."""

from collections import Counter
from collections.abc import Iterator

from app.domain.records import SkipReason, UnscannedFile
from app.domain.scanning import INVALID_BOX_FAILURE, DetectionImportSummary, ScanSummary
from app.domain.text import format_count, replace_control_characters
from app.reporting.models import format_crop_embedding

UNSCANNED_COLUMNS = ("Result", "Why", "File")
MAX_LISTED_SKIPS_PER_REASON = 10


def format_scan_summary(summary: ScanSummary) -> str:
    undated = f", {summary.undated_count:,} with no date" if summary.undated_count else ""
    other_count = len(summary.skips) - summary.video_count
    retained_count = summary.retained_import_count
    sentences = {
        f"Scanned {format_count(summary.scanned_count, 'photo')}{undated}.": True,
        f"Recognised {format_count(len(summary.moves), 'folder')} that had moved.": summary.moves,
        **dict.fromkeys(_format_file_changes(summary), True),
        f"{summary.already_scanned_count:,} had been scanned already.": (
            summary.already_scanned_count
        ),
        f"Left the imported results of {format_count(retained_count, 'photo')} alone.": (
            retained_count
        ),
        f"{format_count(len(summary.failures), 'file')} could not be read.": summary.failures,
        f"Videos are not scanned; found {summary.video_count:,}.": summary.video_count,
        f"Skipped {format_count(other_count, 'other item')}.": other_count,
        **dict.fromkeys(format_crop_embedding(summary.crops), True),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def format_scan_details(summary: ScanSummary) -> Iterator[str]:
    for path, failure in summary.failures:
        yield f"Failed: {path} ({failure})"
    skip_counts = Counter[SkipReason]()
    for path, reason in summary.skips:
        skip_counts[reason] += 1
        if skip_counts[reason] <= MAX_LISTED_SKIPS_PER_REASON:
            yield f"Skipped: {path} ({reason})"
    if omitted_count := sum(
        max(count - MAX_LISTED_SKIPS_PER_REASON, 0) for count in skip_counts.values()
    ):
        yield f"`rarecam unscanned` lists {omitted_count:,} more."


def format_detection_import(summary: DetectionImportSummary) -> str:
    unreadable_count = sum(reason != INVALID_BOX_FAILURE for _, reason in summary.scan.failures)
    sentences = [
        ("Imported the boxes of {}.", summary.scan.scanned_count, "photo"),
        ("{} had been imported already.", summary.scan.already_scanned_count, "photo"),
        ("{} could not be read.", unreadable_count, "photo"),
        ("Left out {} that the file lists and the folder lacks.", summary.missing_count, "photo"),
        ("MegaDetector had failed on {}.", summary.detector_failure_count, "photo"),
        (
            "Left out {} in the folder that the file has no result for.",
            summary.unlisted_count,
            "photo",
        ),
        ("Left out {}.", summary.video_count, "video"),
    ]
    counts = [
        template.format(format_count(count, noun)) for template, count, noun in sentences if count
    ]
    if paths := summary.invalid_paths:
        counts.append(
            f"Could not import the boxes of {format_count(len(paths), 'photo')} "
            f"({replace_control_characters(paths[0])}{', …' if paths[1:] else ''}): "
            f"{INVALID_BOX_FAILURE}."
        )
    return " ".join(
        [*counts, *_format_file_changes(summary.scan), *format_crop_embedding(summary.scan.crops)]
    )


def format_unscanned_row(file: UnscannedFile) -> tuple[str, str, str]:
    return "failed" if file.has_failed else "skipped", file.reason, file.path


def _format_file_changes(summary: ScanSummary) -> list[str]:
    sentences = [
        ("Followed {} that had moved.", summary.moved_count),
        ("Recognised {} that had been tagged or redated.", summary.edited_count),
        ("Left out {} that you had removed from the survey.", summary.removed_count),
    ]
    return [template.format(format_count(count, "file")) for template, count in sentences if count]
