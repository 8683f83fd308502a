"""Messages for the review by burst."""

from collections.abc import Sequence

from app.domain.records import BLANK, UNLABELED, Observation, Status
from app.domain.review.answers import AnswerSummary
from app.domain.review.candidates import Candidate, CandidateSummary
from app.domain.review.completeness import Completeness
from app.domain.review.fields import FieldDefinition
from app.domain.review.observation_filter import STANDARD_FIELDS
from app.domain.text import format_count
from app.reporting.labels import format_label

UNFOUND_HEADER = "Unfound (90% interval)"
COMPLETENESS_NOTE = (
    "Unfound is an estimate of the visits that are neither confirmed nor named, including those "
    "filed as blank. Checking more bursts narrows it."
)


def format_unfound(completeness: Completeness | None) -> str:
    """Return the table cell under `UNFOUND_HEADER`. A category has no `completeness`."""
    if completeness is None:
        return ""
    if (estimate := completeness.unfound) is None:
        return "unknown"
    return f"{estimate.median:,} ({estimate.lower:,} to {estimate.upper:,})"


def format_completeness(completeness: Completeness) -> str:
    counts = (
        f"{format_count(completeness.confirmed_count, 'visit')} confirmed, "
        f"{completeness.unverified_count:,} named but unverified"
    )
    if (estimate := completeness.unfound) is None:
        return f"{counts}. Train this species to estimate how many are unfound."
    return (
        f"{counts}, and about {estimate.median:,} still unfound "
        f"(90% interval: {estimate.lower:,} to {estimate.upper:,})."
    )


def format_observation(observation: Observation) -> str:
    """Return the answer as its author would say it, such as “okapi, 2, female”."""
    details = observation.details
    label = format_label(observation.label)
    is_negation = not observation.is_present and observation.label not in (BLANK, UNLABELED)
    parts = (
        f"not {label}" if is_negation else label,
        details.count,
        details.sex,
        details.life_stage,
        details.behaviour,
        details.individual,
        details.is_starred and "starred",
        details.needs_second_opinion and "needs a second opinion",
    )
    return ", ".join(str(part) for part in parts if part)


def format_signature(observation: Observation) -> str:
    """Return who made `observation`, and when on their own clock."""
    time = f"{observation.answered_at:%Y-%m-%d %H:%M}" if observation.answered_at else ""
    return ", ".join(filter(None, (observation.details.reviewer, time)))


def format_attribute_name(name: str) -> str:
    """Return the caption of a standard field. A project-defined one keeps its name."""
    is_standard = any(field.name == name for field in STANDARD_FIELDS)
    return name.replace("_", " ").capitalize() if is_standard else name


def format_field(definition: FieldDefinition) -> str:
    choices = f" ({', '.join(definition.choices)})" if definition.choices else ""
    return f"the {definition.value_type} field “{definition.name}”{choices}"


def format_field_deletion(name: str, value_count: int) -> str:
    return f"Deleted “{name}” and {format_count(value_count, 'value')}. Undo brings them back."


def format_burst_answer(answers: Sequence[Observation], species: str) -> str:
    """Return what `answers` say to the question whether a burst shows `species`, or ""."""
    if labels := dict.fromkeys(format_label(item.label) for item in answers if item.is_present):
        return ", ".join(labels)
    absent_labels = {item.label for item in answers}
    return BLANK if BLANK in absent_labels else f"not {species}" if species in absent_labels else ""


def format_probability(probability: float) -> str:
    """Return a percentage. A model is never certain, so it is not rounded to 0% or 100%."""
    percent = round(100 * probability)
    return "<1%" if percent < 1 else ">99%" if percent > 99 else f"{percent}%"


def format_candidate_probability(candidate: Candidate) -> str:
    text = format_probability(candidate.probability)
    if candidate.is_sample:
        return f"{text}, random check"
    return f"{text}, filed as blank" if candidate.result.status is Status.BLANK else text


def format_candidate_summary(summary: CandidateSummary) -> str:
    lines = (
        f"Wrote {summary.written_count:,} of "
        f"{format_count(summary.pending_count, 'unreviewed burst')} to {summary.output_path}.",
        summary.sample_count
        and f"They include {summary.sample_count:,} chosen at random, for the estimate of unfound "
        "visits.",
        not summary.is_trained and format_untrained_notice(summary.species),
    )
    return "\n".join(line for line in lines if isinstance(line, str))


def format_untrained_notice(species: str) -> str:
    return (
        f"The model does not know {species} yet, so the clearest animals come first. Box a few "
        "examples and train."
    )


def format_answer_summary(summary: AnswerSummary) -> str:
    def count_bursts(count: int) -> str:
        return format_count(count, "burst")

    lines = (
        f"Recorded answers for {count_bursts(summary.burst_count - summary.unchanged_count)}.",
        summary.unchanged_count
        and f"{count_bursts(summary.unchanged_count)} already had these answers.",
        summary.corrected_count
        and f"In {count_bursts(summary.corrected_count)}, they replace an earlier answer.",
        summary.extended_count
        and f"{count_bursts(summary.extended_count)} gained a species beside an earlier one. To "
        "remove one, answer “not” and its name.",
        summary.outranked_count
        and f"In {count_bursts(summary.outranked_count)}, one frame was answered with a label and "
        "another without it. The burst keeps the label.",
        summary.empty_row_count
        and f"Skipped {format_count(summary.empty_row_count, 'row')} without a label.",
        summary.video_row_count
        and f"Skipped {format_count(summary.video_row_count, 'row')} for videos, which are not "
        "scanned.",
        summary.ignored_columns
        and f"Columns not imported: {', '.join(summary.ignored_columns)}. To keep one, define a "
        "field of that name and import again.",
        summary.new_species and f"New species: {', '.join(summary.new_species)}.",
    )
    return "\n".join(line for line in lines if isinstance(line, str))
