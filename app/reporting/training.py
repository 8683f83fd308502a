"""User-facing text for training, its report and the upgrade of a project."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.domain.models import (
    LookalikeGroup,
    NameChanges,
    SpeciesAssessment,
    SurveyStatus,
    TrainingSummary,
    UpgradeOffer,
    UpgradeSummary,
)
from app.domain.records import SpeciesReport
from app.domain.text import format_count
from app.reporting.models import format_reclassification
from app.reporting.review import format_completeness


def format_training_summary(summary: TrainingSummary) -> str:
    species = format_count(summary.species_count, "species", "species")
    sentences = (
        f"Trained on {format_count(summary.box_count, 'box', 'boxes')} of {species}."
        if summary.box_count
        else f"Fitted {species} from imported models to this survey.",
        format_reclassification(summary.reclassification),
        summary.network_error and f"The names are less accurate for now. {summary.network_error}",
    )
    return " ".join(filter(None, sentences))


def format_upgrade_summary(summary: UpgradeSummary) -> str:
    sentences = (
        f"Looked closely at {format_count(summary.crops.embedded_count, 'burst')}.",
        summary.training and format_training_summary(summary.training),
        summary.remaining_count
        and f"The photos of {format_count(summary.remaining_count, 'burst')} could not be read, so "
        "their stored results were used. Connect their drive and upgrade again.",
    )
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def format_upgrade_offer(offer: UpgradeOffer) -> str:
    if not offer.burst_count:
        return (
            "This model is from an earlier version of RareCam. An upgrade names species more "
            "accurately, and needs no camera card."
        )
    return (
        "An upgrade names species more accurately, by looking closely at "
        f"{format_count(offer.burst_count, 'burst')}. Connect the camera cards first if you can."
    )


def build_species_report(assessment: SpeciesAssessment) -> SpeciesReport:
    """Return the sentences for `assessment` that are stored with a trained model."""
    correct_count, evaluated_count = assessment.correct_count, assessment.evaluated_count
    if not evaluated_count:
        outcome = (
            "Too few examples to say how well it does: "
            f"{format_count(assessment.box_count, 'box', 'boxes')} "
            f"from {format_count(assessment.burst_count, 'burst')}."
        )
    elif correct_count == evaluated_count:
        outcome = (
            "It recognised each example that was left out of training, but it can still miss "
            "visits in a survey."
        )
    else:
        outcome = (
            f"Among the examples alone, it recognised {correct_count} of {evaluated_count} "
            "that it was not trained on."
        )
    return SpeciesReport(assessment.name, outcome, _list_recommendations(assessment))


def add_name_changes(report: SpeciesReport, changes: NameChanges) -> SpeciesReport:
    """Return `report`, preceded by what its training run changed in the survey."""
    total = format_count(changes.burst_count, "burst")
    gained = f"gave this name to {format_count(changes.gained_count, 'more burst')}"
    if changes.gained_count and changes.lost_count:
        sentence = (
            f"Training {gained} and took it from {changes.lost_count:,}, which makes {total}."
        )
    elif changes.gained_count:
        sentence = f"Training {gained}, which makes {total}."
    elif changes.lost_count:
        lost = format_count(changes.lost_count, "burst")
        sentence = f"Training took this name from {lost}, which leaves {total}."
    else:
        sentence = f"Training left this name on the same {total}."
    return replace(report, assessment=f"{sentence} {report.assessment}")


def build_untrained_report(species_name: str) -> SpeciesReport:
    return SpeciesReport(species_name, "Not taught, because it has no examples.", ())


def build_imported_report(species_name: str) -> SpeciesReport:
    return SpeciesReport(species_name, "Kept from an imported model.", ())


def _list_recommendations(assessment: SpeciesAssessment) -> tuple[str, ...]:
    conditions = {
        "Often left unidentified: add examples in more poses and places.": (
            assessment.is_often_unidentified
        ),
        "Often missed or boxed badly: add more examples, and look through the blanks.": (
            assessment.is_often_missed
        ),
        "Add examples from other visits and cameras, up to five or more.": (
            assessment.needs_more_bursts
        ),
        "No night example in infrared: add one if it is about after dark.": assessment.is_day_only,
        "No day example: add one if it is about in daylight.": (
            assessment.is_night_only and not assessment.is_day_only
        ),
    }
    return (
        *(
            f"Often confused with {name}: add clear examples of both, and check their boxes."
            for name in assessment.confused_species
        ),
        *(advice for advice, applies in conditions.items() if applies),
    )


def format_species_report(report: SpeciesReport) -> str:
    return "\n  - ".join([f"{report.name}: {report.assessment}", *report.advice])


def format_training_report(reports: Sequence[SpeciesReport], status: SurveyStatus) -> Iterator[str]:
    """Yield the lines that `rarecam train` prints after its summary."""
    for report in reports:
        yield format_species_report(report)
        if completeness := status.completeness.get(report.name):
            yield f"  {format_completeness(completeness)}"
    if status.lookalikes:
        yield from format_lookalikes(status.lookalikes)
        yield "To teach a group: rarecam lookalikes PROJECT --group NUMBER --species NAME"
    if status.upgrade_offer:
        yield f"{format_upgrade_offer(status.upgrade_offer)} Run `rarecam upgrade PROJECT`."


def format_lookalikes(groups: Sequence[LookalikeGroup]) -> Iterator[str]:
    for number, group in enumerate(groups, start=1):
        yield f"Group {number}, unidentified animals that are easily confused with {group.species}:"
        for box, path in zip(group.boxes, group.paths, strict=True):
            yield f"  {path} (box at {box.box.x:.0f}, {box.box.y:.0f})"


def format_named_lookalikes(box_count: int, species: str) -> str:
    return f"Added {format_count(box_count, 'example')} of {species}. Train again to use them."
