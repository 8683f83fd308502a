"""Giving times to the images whose files have none: typed in, or read from their names."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from app.catalogue.queries.effort import timestamps
from app.domain.clocks.corrections import TimeAssignment
from app.domain.clocks.file_order import CameraFile
from app.domain.clocks.name_patterns import NamePattern
from app.domain.survey import to_epoch_seconds
from app.domain.text import format_count
from app.errors import UserError
from app.workflows.project.lifecycle import Project
from app.workflows.survey.clocks.corrections import DeploymentClock


def list_undated_files(
    clock: DeploymentClock, first_index: int | None = None, last_index: int | None = None
) -> list[CameraFile]:
    """Return the images of the range without a date in their metadata, given one or not."""
    files = (clock.files[index].file for index in clock.get_index_range(first_index, last_index))
    return [file for file in files if file.image_id and not file.has_own_date]


def plan_times(
    clock: DeploymentClock, files: Sequence[CameraFile], source: NamePattern | datetime | None
) -> list[TimeAssignment]:
    """Return the time that `source` gives each of `files`. None takes their times away."""
    deployment_id = clock.deployment.id
    if isinstance(source, NamePattern):
        return [
            TimeAssignment(deployment_id, file, source.parse_time(file.path), is_from_name=True)
            for file in files
        ]
    return [TimeAssignment(deployment_id, file, source, is_from_name=False) for file in files]


def assign_times(project: Project, assignments: Sequence[TimeAssignment]) -> int:
    """Store `assignments` as one undo step, and return the number of images that they concern.

    An image whose name gave no time is left as it is.
    """
    changes = [item for item in assignments if item.timestamp or not item.is_from_name]
    if not changes:
        raise UserError("The pattern matches none of the names. Check it against one of them.")
    groups = defaultdict[tuple[int, bool], dict[int, int]](dict)
    for item in changes:
        if item.timestamp:
            seconds = to_epoch_seconds(item.timestamp)
            groups[item.deployment_id, item.is_from_name][item.file.image_id] = seconds
    title = f"{'Set' if groups else 'Remove'} the time of {format_count(len(changes), 'photo')}"
    with project.history.record_edit(title) as session:
        timestamps.delete_timestamps(session, [item.file.image_id for item in changes])
        for (deployment_id, is_from_name), seconds_by_id in groups.items():
            timestamps.assign_timestamps(session, deployment_id, seconds_by_id, is_from_name)
    return len(changes)
