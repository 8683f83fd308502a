"""Files that are moved, tagged, redated, repaired or deleted between two scans."""

import os
import shutil
import sys

import pytest

from app.domain.records import Box
from app.media.images import compute_sha256
from app.workflows.annotation.boxes import add_box
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.species import add_species
from app.workflows.project.images import load_image, resolve_image_checksum
from app.workflows.project.relink import relink_directory
from app.workflows.scanning.listing import list_unscanned_files
from app.workflows.survey.clocks.corrections import load_clock
from app.workflows.survey.deployments import assign_station, find_deployments, list_deployments
from tests.support.factories.cards import (
    BLACK,
    CardScanner,
    add_xmp_tag,
    encode_image,
    get_time,
    reset_project,  # noqa: F401
)
from tests.support.factories.examples import list_results
from tests.support.factories.projects import execute_sql

FIRST, SECOND = "IMG_0001.JPG", "IMG_0002.JPG"


@pytest.fixture
def cards(project, tmp_path):
    """A scanned survey with two images at `cards/ridge`, of which the first shows an okapi."""
    scanner = CardScanner(project, tmp_path)
    for seed, (name, day) in enumerate([(FIRST, 2), (SECOND, 7)]):
        scanner.write_file(f"cards/ridge/{name}", encode_image(seed, get_time(day)))
    scanner.scan_directories("cards")
    add_species(project, "okapi")
    add_box(project, list_results(project)[0].image_id, "okapi", Box(1, 2, 30, 40))
    return scanner


def get_okapi_result(project):
    (result,) = (
        result for result in list_results(project) if "okapi" in [box.label for box in result.boxes]
    )
    return result


def forget_content_hashes(project):
    """Make the images look like those of a migrated catalogue."""
    execute_sql(project.catalogue.path, "UPDATE images SET content_hash = NULL")


@pytest.mark.parametrize("scanned", ["cards", "parent"])
@pytest.mark.parametrize(
    ("directory", "station"),
    [("river", "river"), ("ridge/okapi", "ridge"), ("ridge/2026-03-09", "ridge")],
)
def test_moved_file_takes_its_new_path_and_station(cards, directory, station, scanned):
    path = cards.move_path(f"cards/ridge/{FIRST}", f"cards/{directory}/{FIRST}")
    summary = cards.scan_directories("cards" if scanned == "cards" else path.parent)
    assert (summary.moved_count, cards.detected_paths) == (1, [])
    assert get_okapi_result(cards.project).path == path
    assert cards.get_stations() == {
        f"cards/{directory}/{FIRST}": station,
        f"cards/ridge/{SECOND}": "ridge",
    }


def test_sorted_subdirectories_stay_with_their_camera(cards):
    cards.move_path(f"cards/ridge/{FIRST}", f"cards/ridge/okapi/{FIRST}")
    cards.move_path(f"cards/ridge/{SECOND}", f"cards/ridge/blank/{SECOND}")
    cards.write_card("cards/ridge/okapi", (5,), first_number=9)
    cards.scan_directories("cards")
    cards.move_path("cards/ridge/okapi", "cards/ridge/bongo")
    cards.write_card("cards/ridge", (20,))
    assert not cards.scan_directories("cards").questions
    assert cards.count_images() == [("ridge", 4)]


def test_file_moved_between_scan_roots_joins_the_other_camera(cards):
    cards.write_card("other/river", first_number=5)
    cards.scan_directories("other")
    cards.move_path(f"cards/ridge/{FIRST}", f"other/river/{FIRST}")
    cards.scan_directories("other")
    assert cards.count_images() == [("ridge", 1), ("river", 3)]


@pytest.mark.parametrize(("assigned", "expected"), [(None, "north"), ("Summit", "Summit")])
def test_renamed_directory_keeps_its_deployment(cards, project, assigned, expected):
    (deployment,) = list_deployments(project)
    if assigned:
        assign_station(project, [deployment.id], assigned)
    cards.move_path("cards/ridge", "cards/north")
    cards.write_card("cards/north", (20,), first_number=9)
    cards.scan_directories("cards")
    (moved,) = list_deployments(project)
    assert (moved.id, moved.station, moved.image_count) == (deployment.id, expected, 3)
    assert moved.directories == (cards.directory / "cards/north",)


def test_directories_that_swap_names_swap_stations(cards):
    cards.write_card("cards/river")
    cards.scan_directories("cards")
    for old_name, new_name in (("ridge", "spare"), ("river", "ridge"), ("spare", "river")):
        cards.move_path(f"cards/{old_name}", f"cards/{new_name}")
    cards.scan_directories("cards")
    assert get_okapi_result(cards.project).station == "river"
    assert all(station in path for path, station in cards.get_stations().items())


@pytest.mark.parametrize("change", ["unplug", "overwrite", "reuse"])
def test_copy_keeps_its_station_when_the_drive_is_unplugged_or_reused(cards, change):
    copy = cards.write_file(
        "disk/best/a.jpg", (cards.directory / "cards/ridge" / FIRST).read_bytes()
    )
    shutil.rmtree(cards.directory / "cards")
    if change != "unplug":
        cards.write_card("cards/ridge", (20, 25), first_number=1 if change == "overwrite" else 50)
        cards.scan_directories("cards")
    assert cards.scan_directories("disk").moved_count == 0
    result = get_okapi_result(cards.project)
    assert (result.station, result.path == copy) == ("ridge", change != "unplug")


def test_backup_keeps_the_station_when_the_original_is_deleted(cards):
    shutil.copytree(cards.directory / "cards/ridge", cards.directory / "cards/spare")
    cards.scan_directories("cards")
    (cards.directory / "cards/ridge" / FIRST).unlink()
    cards.scan_directories("cards")
    assert cards.get_stations()[f"cards/spare/{FIRST}"] == "ridge"


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("edit", ["xmp", "exif", "redate", "xmp and move", "redate and move"])
def test_edited_file_is_the_same_image(cards, project, edit, is_migrated):
    if is_migrated:
        forget_content_hashes(project)
    if is_migrated and edit == "redate and move":  # recognized only after a scan has hashed it
        cards.scan_directories("cards")
    path, time = cards.directory / "cards/ridge" / FIRST, get_time(3 if "redate" in edit else 2)
    if "xmp" in edit:
        add_xmp_tag(path)
    else:
        path.write_bytes(encode_image(0, time, description="okapi" if edit == "exif" else None))
    if "move" in edit:
        path = cards.move_path(path, f"cards/ridge/okapi/{FIRST}")
    cards.scan_directories("cards")
    result = get_okapi_result(project)
    assert (cards.count_images(), cards.detected_paths) == ([("ridge", 2)], [])
    assert (result.path, result.timestamp) == (path, time)
    assert result.sha256 == compute_sha256(path.read_bytes())
    assert load_image(project, result.image_id).width == 64


def test_other_image_at_the_path_of_a_migrated_one_inherits_no_label(cards, project):
    forget_content_hashes(project)
    cards.write_card("cards/ridge", (20, 25))
    cards.scan_directories("cards")
    assert (cards.count_images(), get_okapi_result(project).timestamp) == (
        [("ridge", 4)],
        get_time(2),
    )


def test_backup_does_not_revert_a_redating_but_restoring_it_does(cards, project):
    path = cards.directory / "cards/ridge" / FIRST
    backup = cards.write_file("backup/a.jpg", path.read_bytes())
    path.write_bytes(encode_image(0, get_time(3)))
    cards.scan_directories("cards", "backup")
    add_xmp_tag(backup)
    cards.scan_directories("backup")
    assert get_okapi_result(project).timestamp == get_time(3)
    path.write_bytes(backup.read_bytes())
    cards.scan_directories("cards")
    assert get_okapi_result(project).timestamp == get_time(2)


def test_tagged_copy_counts_once(cards):
    path = cards.write_card("cards/ridge", (9,), first_number=3)[0]
    add_xmp_tag(cards.write_file("cards/species/a.jpg", path.read_bytes()))
    cards.scan_directories("cards")
    assert cards.count_images() == [("ridge", 3)]


@pytest.mark.parametrize("seed", [BLACK, 5])
def test_equal_pixels_at_different_times_are_different_images(cards, seed):
    for day in (10, 11):
        cards.write_file(f"cards/ridge/{day}.jpg", encode_image(seed, get_time(day)))
    cards.scan_directories("cards")
    cards.write_file("cards/ridge/12.jpg", encode_image(seed, get_time(12)))
    cards.scan_directories("cards")
    for day in (10, 11, 12):  # each takes the time that the next one had
        cards.write_file(
            f"cards/ridge/{day}.jpg", encode_image(seed, get_time(day + 1), description="shifted")
        )
    cards.scan_directories("cards")
    times = [result.timestamp for result in list_results(cards.project)]
    assert sorted(times) == [*map(get_time, (2, 7, 11, 12, 13))]


def test_black_image_on_a_reused_card_is_another_image(cards):
    for day in (10, 30):
        cards.write_file("cards/ridge/black.jpg", encode_image(BLACK, get_time(day)))
        cards.scan_directories("cards")
        cards.write_card("cards/ridge", (20, 25))
    assert cards.count_images() == [("ridge", 6)]


def test_tagged_files_are_loaded_identified_and_relinked_before_a_rescan(cards, project):
    original = get_okapi_result(project)
    for path in (cards.directory / "cards/ridge").iterdir():
        add_xmp_tag(path)
    assert resolve_image_checksum(project, original.path.read_bytes()) == original.sha256
    assert relink_directory(project, cards.move_path("cards", "moved")).moves
    assert load_image(project, original.image_id).width == 64


def test_example_that_is_tagged_before_its_first_scan_keeps_its_label(project, tmp_path):
    cards = CardScanner(project, tmp_path)
    (path,) = cards.write_card("cards/ridge", (2,))
    add_species(project, "okapi")
    add_box(project, *add_example_images(project, [path]).image_ids, "okapi", Box(1, 2, 30, 40))
    add_xmp_tag(path)
    cards.scan_directories("cards")
    assert get_okapi_result(project).path == path


@pytest.mark.parametrize("directory", ["ridge", "river"])
@pytest.mark.parametrize("change", ["delete", "repair", "rename"])
def test_failure_follows_its_file(cards, project, change, directory):
    path = cards.write_file(f"cards/{directory}/bad.jpg", b"")
    cards.scan_directories("cards")
    if change == "repair":
        path.write_bytes(encode_image(9, get_time(4)))
    else:
        path.unlink() if change == "delete" else path.rename(path.with_name("worse.jpg"))
    assert not cards.scan_directories("cards").questions
    assert len(list_unscanned_files(project)) == (change == "rename")
    expected = ["ridge", "ridge"] + [directory] * (change != "delete")
    assert list(cards.get_stations().values()) == expected


def test_damaged_file_that_is_restored_is_as_before(cards, project):
    expected = list_results(project)
    data = expected[0].path.read_bytes()
    for content in (data[:200], data):
        expected[0].path.write_bytes(content)
        cards.scan_directories("cards")
    assert list_results(project) == expected


def test_failure_on_a_reused_card_stays_with_its_camera(project, tmp_path):
    cards = CardScanner(project, tmp_path)
    cards.write_file("card/IMG_0003.JPG", b"")
    cards.write_card("card")
    cards.scan_directories("card")
    shutil.rmtree(tmp_path / "card")
    cards.write_card("card", (3, 8))
    cards.scan_directories("card")
    assert cards.get_stations()["card/IMG_0003.JPG"] == "card"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a status change time")
def test_redating_that_preserves_size_and_modification_time_is_found(cards, project):
    path = cards.directory / "cards/ridge" / FIRST
    status = path.stat()
    path.write_bytes(encode_image(0, get_time(3)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    cards.scan_directories("cards")
    assert get_okapi_result(project).timestamp == get_time(3)


def test_redated_file_is_not_corrected_twice(cards, project):
    execute_sql(project.catalogue.path, "UPDATE deployments SET clock_offset = 86400")
    cards.write_file(f"cards/ridge/{FIRST}", encode_image(0, get_time(3)))
    cards.scan_directories("cards")
    assert [result.timestamp for result in list_results(project)] == [get_time(3), get_time(8)]


def test_file_range_includes_files_sorted_into_subdirectories(cards, project):
    paths = cards.write_card("card/cam1/DCIM/100RECNX", (2, 3, 4, 5, 6))
    cards.scan_directories("card")
    for index, species in ((1, "otter"), (3, "duiker")):
        cards.move_path(paths[index], f"card/cam1/{species}/{paths[index].name}")
    cards.scan_directories("card")
    (deployment,) = find_deployments(project, "cam1")
    names = [item.file.name for item in load_clock(project, deployment).files]
    assert names == [path.name for path in paths]
