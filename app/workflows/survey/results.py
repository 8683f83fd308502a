"""The survey analysis shared by the Results page, the `results` command and the exports."""

import numpy as np

from app.catalogue.queries import provenance, stations
from app.domain import filters, outcomes, survey
from app.ecology.analysis import Analysis as Analysis
from app.errors import UserError
from app.workflows.project.lifecycle import Project
from app.workflows.survey.clocks.timeline import get_timeline
from app.workflows.survey.coverage import get_coverage


def analyze_survey(
    project: Project, result_filter: filters.ResultFilter, independence: survey.IndependenceInterval
) -> Analysis:
    snapshot = project.snapshot_cache.get_snapshot()
    with project.catalogue.begin_read() as session:
        sites = stations.get_deployment_sites(session)
        deployment_records = stations.list_deployment_records(session)
    timeline = get_timeline(project, snapshot)
    coverage = get_coverage(project, snapshot, sites, deployment_records, timeline)
    return Analysis(
        snapshot, sites, deployment_records, result_filter, independence, timeline, coverage
    )


def validate_analysis(analysis: Analysis) -> None:
    threshold = analysis.result_filter.threshold
    if not analysis.stations:
        raise UserError("There are no results yet. Scan a folder first.")
    if threshold is not None and threshold < filters.MIN_SCORE_THRESHOLD:
        raise UserError(
            f"Events need a threshold of {filters.MIN_SCORE_THRESHOLD} or more, not {threshold:g}. "
            "Raise the threshold."
        )


def get_model_provenance(project: Project, analysis: Analysis) -> outcomes.ModelProvenance:
    output_ids = np.flatnonzero(np.bincount(analysis.snapshot.boxes["output_id"])).tolist()
    return project.run_query(
        provenance.get_model_provenance, output_ids, analysis.result_filter.threshold
    )
