"""Gathers the content of the report from a project."""

from app.catalogue.queries.deployments.removal import list_removed_directories
from app.domain.people import is_person
from app.domain.survey import ExportOptions
from app.ecology.analysis import Analysis
from app.ecology.coverage import MissingReason
from app.reporting.survey.report_content import ReportContent
from app.workflows.annotation.species import get_scientific_names
from app.workflows.export.report_images import select_images
from app.workflows.project.lifecycle import Project
from app.workflows.survey.coverage import count_unread_files
from app.workflows.survey.results import get_model_provenance
from app.workflows.survey.seasons import list_seasons
from detector.config.model import CATEGORIES
from detector.utils.progress import ProgressCallback


def collect_report_content(
    project: Project, analysis: Analysis, options: ExportOptions, progress: ProgressCallback
) -> ReportContent:
    scientific_names = get_scientific_names(project)
    species = [
        label
        for label in analysis.labels.values()
        if label not in CATEGORIES and not is_person(label, scientific_names.get(label, ""))
    ]
    selections = {}
    for index, name in enumerate(species):
        progress("Exporting", index, len(species))
        selections[name] = select_images(project, analysis, name, options.exact_coordinates)
    unread_counts = count_unread_files(project)
    unread_counts[MissingReason.FAILED] = len(analysis.snapshot.failures)
    return ReportContent(
        analysis,
        title=project.directory.name,
        author=options.contact.strip(),
        is_exact=options.exact_coordinates,
        provenance=get_model_provenance(project, analysis),
        scientific_names=scientific_names,
        seasons=list_seasons(project),
        images={name: selection.images for name, selection in selections.items()},
        private_image_count=sum(selection.private_count for selection in selections.values()),
        unreadable_image_count=sum(selection.unreadable_count for selection in selections.values()),
        unread_counts=unread_counts,
        removed_directory_count=len(project.run_query(list_removed_directories)),
    )
