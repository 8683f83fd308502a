import csv

import pytest

from app.workflows.annotation import decisions
from app.workflows.verification.candidates import compute_survey_completeness, rank_candidates
from tests.support.factories.answers import add_burst, answer_burst
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


def create_okapi(species_score, score=0.9):
    return FakeDetection(species="okapi", species_score=species_score, score=score)


@pytest.fixture(autouse=True)
def survey(survey_builder):
    """Six bursts: images 1 to 2, and then one image each."""
    add_burst(survey_builder, [create_okapi(0.3)], [create_okapi(0.7)])
    add_burst(survey_builder, [create_okapi(0.95)])
    add_burst(survey_builder, [create_okapi(0.4)])
    add_burst(survey_builder, [FakeDetection(species="bongo")])
    add_burst(survey_builder, [create_okapi(0.9, score=0.2)])
    add_burst(survey_builder, [])


def list_ranked_ids(project, species="okapi"):
    ranking = rank_candidates(project, species)
    return ranking.location_ids[ranking.order].tolist()


def test_ranking_lists_each_burst_by_its_best_frame_and_reaches_the_blanks(project):
    ranked_ids = list_ranked_ids(project)
    assert ranked_ids[:3] == [3, 2, 4]
    assert sorted(ranked_ids[3:]) == [5, 6, 7]


def test_reviewed_bursts_leave_the_ranking(project):
    results = list_results(project)
    answer_burst(project, 1, "not okapi")
    answer_burst(project, 3, "bongo")
    decisions.confirm_boxes(project, results[3].boxes + results[4].boxes)
    decisions.mark_blank(project, [7])
    # Image 4 is confirmed only as an animal, and `not okapi` leaves the first burst open for bongo.
    assert list_ranked_ids(project) == [4, 6]
    assert sorted(list_ranked_ids(project, "bongo")) == [1, 4, 6]


def test_completeness_is_never_certain_until_every_burst_is_answered(project):
    def get_completeness():
        return compute_survey_completeness(project)["okapi"]

    assert (get_completeness().confirmed_count, get_completeness().unverified_count) == (0, 2)
    answer_burst(project, 1, "okapi")
    answer_burst(project, 3, "okapi")
    completeness = get_completeness()
    assert (completeness.confirmed_count, completeness.unverified_count) == (2, 0)
    assert completeness.unfound.upper >= 2
    for image_id in (4, 5, 6, 7):
        answer_burst(project, image_id, "not okapi")
    assert get_completeness().unfound.upper == 0


def test_untaught_species_is_listed_without_an_estimate(project):
    answer_burst(project, 7, "duiker")
    assert not rank_candidates(project, "duiker").is_trained
    assert list_ranked_ids(project, "duiker")[-1] == 6
    assert compute_survey_completeness(project)["duiker"].unfound is None


def test_commands_form_a_loop(project, run_cli, tmp_path):
    list_path, answers_path = tmp_path / "list.csv", tmp_path / "answers.csv"

    def export_rows(*options):
        run_cli("candidates", project.directory, "Okapi", list_path, *options)
        with list_path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    rows = export_rows("--limit", 2)
    assert [
        [row[name] for name in ("file", "station", "timestamp", "probability")] for row in rows
    ] == [
        ["ridge/3.jpg", "ridge", "2026-05-01T16:00:00", "0.95000"],
        ["ridge/2.jpg", "ridge", "2026-05-01T12:00:01", "0.70000"],
    ]
    with answers_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([rows[0] | {"label": "okapi"}, rows[1]])
    assert run_cli("import-reviews", project.directory, answers_path).splitlines() == [
        "Recorded answers for 1 burst.",
        "Skipped 1 row without a label.",
    ]
    assert export_rows()[0]["file"] == "ridge/2.jpg"
    assert "no species" in run_cli("candidates", project.directory, "x", list_path, fails=True)
    assert "already exists" in run_cli(
        "candidates", project.directory, "okapi", answers_path, fails=True
    )
