import shutil
from dataclasses import replace
from datetime import date, datetime

import pytest

from app.domain.records import Box
from app.domain.survey import DeploymentRecord
from app.errors import UserError
from app.workflows.annotation.boxes import add_box
from app.workflows.annotation.species import add_species
from app.workflows.scanning.listing import get_root_availability, list_unscanned_files
from app.workflows.survey import deployment_edits as edits
from app.workflows.survey.deployment_table import (
    find_row_file,
    find_rows,
    find_single_row,
    list_deployment_rows,
)
from app.workflows.survey.deployments import assign_station
from tests.support.factories.cards import (
    CardScanner,
    add_xmp_tag,
    get_time,
    reset_project,  # noqa: F401
)
from tests.support.factories.examples import list_results
from tests.support.factories.field_sheets import MARCH_CELLS, import_rows, read_records
from tests.support.factories.projects import execute_sql
from tests.support.helpers import snapshot_directory

MARCH = date(2026, 3, 1), date(2026, 3, 31)
JULY_CELLS = "1.5,2.5,2026-07-01,2026-07-31"


@pytest.fixture
def cards(project, tmp_path):
    """Deployment 1 at ridge with four images, one undated, and deployment 2 at river with two."""
    scanner = CardScanner(project, tmp_path)
    scanner.write_card("cards/ridge", (2, 7, None, 20))
    scanner.write_card("cards/river", (3, 4))
    scanner.scan_directories("cards")
    import_rows(project, f"ridge,,{MARCH_CELLS}")
    return scanner


def get_row(project, key):
    return find_single_row(project, key)


def get_state(project):
    return list_deployment_rows(project), list_results(project), read_records(project)


EDITS = {
    "edit": lambda project: edits.edit_row(
        project, row := get_row(project, "1"), replace(row, station="top", camera="A7")
    ),
    "split": lambda project: edits.split_row(project, get_row(project, "1"), get_time(5), "top"),
    "merge": lambda project: edits.merge_rows(project, find_rows(project, ["2", "1"])),
    "remove": lambda project: edits.remove_row(project, get_row(project, "1")),
    "remove directory": lambda project: edits.remove_directory(
        project, get_row(project, "1").directories[0]
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit_survives_a_rescan_and_is_one_undo_step(cards, project, name):
    files, before = snapshot_directory(cards.directory / "cards"), get_state(project)
    EDITS[name](project)
    after = get_state(project)
    assert after != before
    assert not cards.scan_directories("cards").questions
    assert get_state(project) == after
    project.history.undo()
    assert get_state(project) == before
    project.history.redo()
    assert get_state(project) == after
    assert snapshot_directory(cards.directory / "cards") == files


def test_table_has_a_row_for_each_season_and_for_rows_without_images(cards, project):
    cards.write_card("cards/ridge", (130,), first_number=5)
    cards.write_file("cards/bog/empty.jpg", b"")
    cards.scan_directories("cards")
    import_rows(project, f"ridge,,{JULY_CELLS}", f"hill,,{JULY_CELLS}")
    rows = list_deployment_rows(project)
    assert [(row.station, row.image_count, row.failed_count, bool(row.dates)) for row in rows] == [
        ("bog", 0, 1, False),
        ("hill", 0, 0, True),
        ("ridge", 4, 0, True),
        ("ridge", 1, 0, True),
        ("river", 2, 0, False),
    ]
    edits.edit_row(project, row := get_row(project, "1.2"), replace(row, station="top"))
    assert cards.count_images()[2:] == [("ridge", 4), ("river", 2), ("top", 1)]
    project.history.undo()
    edits.merge_rows(project, find_rows(project, ["1"]))
    row = get_row(project, "1")
    assert row.dates == (date(2026, 3, 1), date(2026, 7, 31))
    assert row.downtime == ((datetime(2026, 3, 31, 12), datetime(2026, 7, 1, 12)),)


def test_edit_row_creates_changes_and_deletes_the_field_sheet_row(cards, project):
    for changes in ({"dates": MARCH}, {"coordinates": (1.0, 2.0)}, {"serial_number": "X1"}):
        edits.edit_row(project, row := get_row(project, "2"), replace(row, **changes))
    row = get_row(project, "2")
    assert (row.dates, row.coordinates, row.serial_number) == (MARCH, (1.0, 2.0), "X1")
    edits.edit_row(project, row, replace(row, dates=None, coordinates=None))
    assert [record.station for record in read_records(project)] == ["ridge"]


def test_add_row_refuses_to_count_effort_twice(cards, project):
    with pytest.raises(UserError, match="has a row from 2026-03-01"):
        edits.add_row(project, DeploymentRecord("Ridge", dates=MARCH))


@pytest.mark.parametrize("is_by_file", [False, True])
def test_split_divides_files_and_dates_and_merge_joins_them(cards, project, is_by_file):
    row = get_row(project, "1")
    edits.edit_row(project, row, replace(row, downtime=((date(2026, 3, 10), date(2026, 3, 12)),)))
    row = get_row(project, "1")
    start = find_row_file(project, row, "IMG_0002.JPG") if is_by_file else get_time(7)
    assert edits.split_row(project, row, start) == 3
    first, second = find_rows(project, ["1", "3"])
    assert (first.dates, first.downtime) == ((MARCH[0], get_time(7)), ())
    assert (second.dates, second.downtime) == ((get_time(7), MARCH[1]), row.downtime)
    edits.merge_rows(project, [first, second])
    assert get_row(project, "1") == row


def test_new_files_join_the_part_of_their_time(cards, project):
    edits.split_row(project, get_row(project, "1"), get_time(5), "top")
    cards.write_card("cards/ridge", (3, 25), first_number=5)
    cards.write_card("cards/ridge/2026-04-01", (28,))
    cards.scan_directories("cards")
    assert cards.count_images() == [("ridge", 2), ("river", 2), ("top", 5)]


def test_split_refuses_a_point_outside_the_files(cards, project):
    with pytest.raises(UserError, match="no files before"):
        edits.split_row(project, get_row(project, "1"), get_time(1))


def test_new_files_of_a_merged_directory_join_the_merged_deployment(cards, project):
    edits.merge_rows(project, find_rows(project, ["1", "2"]))
    cards.write_card("cards/river", (25,), first_number=3)
    cards.scan_directories("cards")
    assert cards.count_images() == [("ridge", 7)]


def test_removed_directory_stays_out_and_returns_with_its_labels(cards, project):
    directory = cards.directory / "cards/ridge"
    (directory / "notes.txt").touch()
    add_species(project, "okapi")
    add_box(project, list_results(project)[0].image_id, "okapi", Box(1, 2, 30, 40))
    assert edits.remove_directory(project, directory) == 4
    cards.write_card("cards/ridge", (25,), first_number=5)
    assert cards.scan_directories("cards").removed_count == 5
    assert (cards.count_images(), list_unscanned_files(project)) == (
        [("ridge", 0), ("river", 2)],
        [],
    )
    edits.restore_directory(project, directory)
    cards.scan_directories("cards")
    assert cards.detected_paths == ["ridge/IMG_0005.JPG"]
    assert "okapi" in [box.label for result in list_results(project) for box in result.boxes]


def test_removed_scan_root_returns_when_it_is_scanned_by_name(cards, project):
    edits.remove_directory(project, cards.directory / "cards")
    assert (cards.count_images(), get_root_availability(project)) == ([("ridge", 0)], {})
    cards.scan_directories("cards")
    assert cards.count_images() == [("ridge", 4), ("river", 2)]


def test_removed_part_of_a_directory_stays_out_even_if_tagged(cards, project):
    edits.split_row(project, get_row(project, "1"), get_time(5))
    edits.remove_row(project, get_row(project, "1"))
    add_xmp_tag(cards.directory / "cards/ridge/IMG_0001.JPG")
    cards.scan_directories("cards")
    cards.scan_directories("cards/ridge")
    assert cards.count_images() == [("ridge", 3), ("river", 2)]


def test_removing_the_first_copy_leaves_the_images_at_the_other(cards, project):
    shutil.copytree(cards.directory / "cards/river", cards.directory / "cards/stream")
    cards.scan_directories("cards")
    edits.remove_directory(project, cards.directory / "cards/river")
    assert cards.count_images() == [("ridge", 4), ("stream", 2)]


def test_commands_list_and_edit_the_table(cards, project, run_cli):
    def run_command(name, *arguments, **options):
        return run_cli(name, project.directory, *arguments, **options)

    dates = "--setup", "2026-03-01", "--retrieval", "2026-03-09T08:30"
    run_command("edit-deployment", 2, *dates, "--latitude", "12°30'S", "--longitude", "-69.2")
    run_command("edit-deployment", 2, "--downtime", "2026-03-05..2026-03-06", "--serial", "X1")
    run_command("add-deployment", "hill", *dates)
    table = run_command("deployments")
    for cell in ("-12.50000, -69.20000", "2026-03-05 to 2026-03-06", "08:30", "X1", "hill"):
        assert cell in table
    assert "ridge/IMG_0003.JPG" in run_command("deployments", "--files", 1)
    run_command("split-deployment", 1, "--first-file", "IMG_0004.JPG", "--station", "top")
    run_command("merge-deployments", 2, 3)
    run_command("remove-deployment", "r3")
    run_command("remove-folder", cards.directory / "cards/ridge")
    assert cards.count_images() == [("ridge", 0), ("river", 2), ("river", 0)]
    assert "No deployment has the ID" in run_command("remove-deployment", 9, fails=True)
    assert "No scanned file" in run_command("remove-folder", cards.directory / "x", fails=True)
    assert "not valid" in run_command("edit-deployment", 2, "--latitude", "95", fails=True)


def test_commands_show_and_close_a_question(cards, project, run_cli):
    cards.write_card("other/river")
    cards.scan_directories("other")
    assert f"merge-deployments {project.directory} 2 3" in run_cli("deployments", project.directory)
    assert "1 question" in run_cli("keep-apart", project.directory, 2, 3)
    assert "merge-deployments" not in run_cli("deployments", project.directory)


def test_merge_keeps_the_corrected_times_of_both_deployments(cards, project):
    execute_sql(project.catalogue.path, "UPDATE deployments SET clock_offset = 3600 * id")
    expected = [result.timestamp for result in list_results(project)]
    edits.merge_rows(project, find_rows(project, ["1", "2"]))
    assert [result.timestamp for result in list_results(project)] == expected


def test_assign_station_moves_only_the_field_sheet_row_of_its_part(cards, project):
    edits.split_row(project, get_row(project, "1"), get_time(5))
    assign_station(project, [3], "top")
    assert [record.station for record in read_records(project)] == ["ridge", "top"]


def test_removing_one_card_of_a_mount_point_keeps_the_other(project, tmp_path):
    cards = CardScanner(project, tmp_path)
    for serial_number in "AB":
        cards.write_card("card", serial_number=serial_number)
        cards.scan_directories("card")
    edits.remove_row(project, get_row(project, "2"))
    assert cards.count_images() == [("card", 2)]
