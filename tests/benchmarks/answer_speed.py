"""Times the review by burst: an answer, the re-ranking, the completeness and the renaming.

    python -m tests.benchmarks.answer_speed WORK_DIRECTORY IMAGE_COUNT

It builds `large_survey`'s project if that is missing, and undoes its answers at the end.
"""

import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from app.domain.review.answers import Answer
from app.workflows.annotation.species import list_species_counts
from app.workflows.project.lifecycle import open_project
from app.workflows.verification.answers import record_answers, update_species_names
from app.workflows.verification.candidates import (
    compute_survey_completeness,
    load_candidates,
    rank_candidates,
)
from tests.benchmarks.large_survey import build_project

ANSWER_COUNT = 6
PAGE_SIZE = 40


def measure_answers(project):
    durations = defaultdict(list)

    def run_timed(name, function, *arguments):
        start_time = time.perf_counter()
        result = function(project, *arguments)
        durations[name].append(time.perf_counter() - start_time)
        return result

    species = list_species_counts(project)[0].name
    ranking = run_timed("first ranking, with loading", rank_candidates, species)
    for index in range(ANSWER_COUNT):
        page = run_timed(
            "page of tiles", load_candidates, ranking, ranking.order[:PAGE_SIZE].tolist()
        )
        answer = Answer(page[0].result.image_id, species, is_present=index % 2 == 0)
        run_timed("answer", record_answers, [answer], "Answer", ranking.bursts)
        ranking = run_timed("re-ranking", rank_candidates, species)
        run_timed("completeness", compute_survey_completeness, species)
    run_timed("renaming every burst", update_species_names)
    for _ in range(ANSWER_COUNT):
        project.history.undo()
    update_species_names(project)
    return durations


def main(work_directory, image_count):
    project_directory = work_directory / f"survey{image_count}"
    if not project_directory.exists():
        build_project(work_directory, image_count)
    for name, seconds in measure_answers(open_project(project_directory)).items():
        print(f"{name}: median {statistics.median(seconds):.3f} s, maximum {max(seconds):.3f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
