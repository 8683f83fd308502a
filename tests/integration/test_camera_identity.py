"""Which files a scan takes for one camera, and when it asks."""

import shutil

import pytest

from app.domain.deployments import QuestionReason
from app.errors import Cancelled
from app.workflows.survey.deployment_edits import answer_questions
from app.workflows.survey.deployment_table import list_questions
from tests.support.factories.cards import (
    CardScanner,
    reset_project,  # noqa: F401
)
from tests.support.factories.field_sheets import MARCH_CELLS, import_rows
from tests.support.helpers import write_json


@pytest.fixture
def cards(project, tmp_path):
    return CardScanner(project, tmp_path)


def scan_next_card(cards, *arguments, **options):
    """Put another card at the mount point `card`, scan it, and return the questions' reasons."""
    shutil.rmtree(cards.directory / "card", ignore_errors=True)
    cards.write_card("card/DCIM/100RECNX", *arguments, **options)
    return [question.reason for question in cards.scan_directories("card").questions]


@pytest.mark.parametrize(
    ("serial_numbers", "days", "first_number", "reason"),
    [
        (("A", "B"), (3, 8), 1, QuestionReason.SERIAL_NUMBERS),
        (("A", "B"), (20, 25), 3, QuestionReason.SERIAL_NUMBERS),
        ((None, None), (2, 7), 1, QuestionReason.OVERLAP),
        ((None, None), (3, 4), 50, QuestionReason.OVERLAP),
        ((None, None), (20, 25), 1, QuestionReason.SAME_PATH),
        ((None, None), (None, None), 1, QuestionReason.SAME_PATH),
        (("A", "A"), (20, 25), 1, None),
        ((None, None), (20, 25), 3, None),
    ],
)
def test_second_card_at_one_mount_point(cards, serial_numbers, days, first_number, reason):
    scan_next_card(cards, serial_number=serial_numbers[0])
    reasons = scan_next_card(cards, days, serial_numbers[1], first_number)
    assert reasons == ([reason] if reason else [])
    assert cards.count_images() == ([("card", 2), ("card (2)", 2)] if reason else [("card", 4)])


@pytest.mark.parametrize("label", ["card", "NO NAME", "3A61-0F2C"])
def test_cards_at_a_mount_point_below_the_scan_root_stay_apart(cards, label):
    for days in ((2, 7), (20, 25)):
        cards.write_card(f"media/{label}/DCIM/100RECNX", days)
        questions = cards.scan_directories("media").questions
    assert [question.reason for question in questions] == [QuestionReason.SAME_PATH]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("cam1/2026/03", "cam1/2026/04", [("cam1", 2)]),
        ("cam1/2026/3/2", "cam1/2026/4/7", [("cam1", 2)]),
        ("2026/03/cam1", "2026/04/cam1", [("cam1", 2)]),
        ("site/2026/01", "site/2026/02", [("site/01", 1), ("site/02", 1)]),
    ],
)
def test_nested_numbers_are_dates_only_if_the_images_agree(cards, first, second, expected):
    cards.write_card(f"cards/{first}", (2,))
    cards.write_card(f"cards/{second}", (38,))
    assert not cards.scan_directories("cards").questions
    assert cards.count_images() == expected


def test_cameras_that_alternate_at_one_mount_point_keep_their_stations(cards):
    for serial_number, days in (("A", (2, 7)), ("B", (3,)), ("A", (20,)), ("B", (21, 22, 23))):
        scan_next_card(cards, days, serial_number)
    assert cards.count_images() == [("card", 3), ("card (2)", 4)]


def test_grown_card_without_serial_number_returns_to_its_station(cards):
    scan_next_card(cards)
    cards.move_path("card", "pocket")
    scan_next_card(cards, (3, 8, 9))
    shutil.rmtree(cards.directory / "card")
    cards.move_path("pocket", "card")
    cards.write_card("card/DCIM/100RECNX", (20, 21), first_number=30)
    assert not cards.scan_directories("card").questions
    assert cards.count_images() == [("card", 4), ("card (2)", 3)]


def test_grown_copy_of_a_card_continues_its_camera(cards):
    scan_next_card(cards)
    shutil.copytree(cards.directory / "card", cards.directory / "archive/ridge")
    cards.write_card("archive/ridge/DCIM/100RECNX", (20,), first_number=30)
    cards.scan_directories("archive")
    assert cards.count_images() == [("card", 3)]


@pytest.mark.parametrize(
    ("days", "expected"), [((20, 25), [("ridge", 4)]), ((3, 8), [("ridge", 2), ("ridge (2)", 2)])]
)
def test_named_directory_is_one_camera_unless_times_overlap(cards, days, expected):
    cards.write_card("cards/ridge")
    cards.scan_directories("cards")
    cards.write_card("cards/ridge", days)
    cards.scan_directories("cards")
    assert cards.count_images() == expected


@pytest.mark.parametrize("serial_number", [None, "A"])
@pytest.mark.parametrize(
    ("scans", "first_station"),
    [
        ([["siteA", "siteB"]], "siteA/cam1"),
        ([["siteA/cam1", "siteB/cam1"]], "siteA/cam1"),
        ([["siteA"], ["siteB"]], "cam1"),
        ([["siteA/cam1"], ["siteB/cam1"]], "cam1"),
    ],
)
def test_one_name_at_two_sites_is_two_stations(cards, scans, first_station, serial_number):
    cards.write_card("siteA/cam1", (2, 7), serial_number)
    cards.write_card("siteB/cam1", (20, 21, 22), serial_number)
    for names in scans:
        cards.scan_directories(*names)
    assert cards.count_images() == [(first_station, 2), ("siteB/cam1", 3)]
    assert [question.reason for question in list_questions(cards.project)] == [
        QuestionReason.SAME_NAME
    ]


@pytest.mark.parametrize(
    ("stations", "first_station"), [(("siteA", "siteB"), "siteA"), (("siteB",), "cam1")]
)
def test_field_sheet_matches_equal_camera_names_by_site(cards, project, stations, first_station):
    for site in ("siteA", "siteB"):
        cards.write_card(f"{site}/cam1")
        cards.scan_directories(site)
    import_rows(project, *(f"{station},cam1,{MARCH_CELLS}" for station in stations))
    assert cards.count_images() == [(first_station, 2), ("siteB", 2)]


def test_replaced_camera_is_a_second_deployment_at_the_station(cards):
    cards.write_card("cards/ridge/2026-03-10", (2, 7), "A")
    cards.write_card("cards/ridge/2026-03-30", (20,), "B")
    assert not cards.scan_directories("cards").questions
    assert cards.count_images() == [("ridge", 2), ("ridge", 1)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("cam1/2026-03-10", "cam1/20260330/DCIM/100RECNX", [("cam1", 4)]),
        ("2026-03-10/cam1", "30 March 2026/cam1", [("cam1", 4)]),
        ("cam1_2026-03-10", "cam1_2026-03-30", [("cam1", 4)]),
        ("cam1/0310", "cam1/0330", [("cam1", 4)]),
        ("cam1/260310", "cam1/260330", [("cam1", 4)]),
        ("2026-03-10", "2026-03-30", [("cards", 4)]),
        ("2026/ridge/cam1", "2026/ridge/cam2", [("ridge/cam1", 2), ("ridge/cam2", 2)]),
        ("0310", "0330", [("0310", 2), ("0330", 2)]),
        ("2026", "2027", [("2026", 2), ("2027", 2)]),
        ("site/0101", "site/0102", [("site/0101", 2), ("site/0102", 2)]),
        ("1987/cam1", "2003/cam1", [("1987/cam1", 2), ("2003/cam1", 2)]),
    ],
)
def test_date_directories_are_visits(cards, first, second, expected):
    cards.write_card(f"cards/{first}", (2, 7))
    cards.write_card(f"cards/{second}", (20, 25))
    assert not cards.scan_directories("cards").questions
    assert cards.count_images() == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [("cam1/2026-03-10", "cam1/2027-03-30"), ("2026/cam1", "2027/cam1")],
)
def test_visits_that_are_scanned_one_by_one_are_one_station(cards, first, second):
    for directory, days in ((first, (2, 7)), (second, (380, 385))):
        cards.write_card(directory, days)
        assert not cards.scan_directories(directory).questions
    assert cards.count_images() == [("cam1", 4)]


@pytest.mark.parametrize(("first", "second"), [("0310", "0311"), ("2026-03-10", "2026-03-11")])
def test_date_directories_with_overlapping_times_stay_apart(cards, first, second):
    cards.write_card(f"cards/site/{first}", (2, 7))
    cards.write_card(f"cards/site/{second}", (3, 8))
    assert len(cards.scan_directories("cards").questions) == 1
    assert len(set(cards.get_stations().values())) == 2


def test_resumed_scan_decides_as_an_uninterrupted_one(cards):
    def cancel_scan(stage, done, total):
        if stage == "Scanning":
            raise Cancelled

    cards.write_card("cards/cam1/2026-03-10", (2, 7))
    cards.scan_directories("cards")
    cards.write_card("cards/cam1/2026-03-30", (20, 21, 22))
    with pytest.raises(Cancelled):
        cards.scan_directories("cards", progress=cancel_scan)
    cards.scan_directories("cards")
    assert cards.count_images() == [("cam1", 5)]


@pytest.mark.parametrize("is_same", [True, False])
def test_answers_are_one_undo_step_and_hold_for_later_cards(cards, project, is_same):
    for serial_number in "ABC":
        scan_next_card(cards, serial_number=serial_number)
    questions = list_questions(project)
    answer_questions(project, questions, is_same)
    project.history.undo()
    assert list_questions(project) == questions
    project.history.redo()
    assert not scan_next_card(cards, (20,), "B")
    expected = [("card", 7)] if is_same else [("card", 2), ("card (2)", 3), ("card (3)", 2)]
    assert (cards.count_images(), list_questions(project)) == (expected, [])


def test_import_prints_the_command_that_merges_the_cameras(cards, project, run_cli):
    for serial_number in "AB":
        paths = cards.write_card("card", serial_number=serial_number)
        images = [{"file": path.name, "detections": []} for path in paths]
        document = {"images": images, "detection_categories": {"1": "animal"}}
        results_path = write_json(cards.directory / "results.json", document)
        output = run_cli("import", project.directory, results_path, "--images", paths[0].parent)
    assert f"rarecam merge-deployments {project.directory} 1 2" in output
