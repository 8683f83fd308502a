"""One directory of corrupt, unusual and irrelevant files, scanned once through each frontend."""

import os
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from app.domain.records import SkipReason
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import create_project, open_project
from tests.support.factories.camera_files import build_exif, build_maker_note
from tests.support.factories.examples import list_results
from tests.support.helpers import read_csv, require_dataset, snapshot_directory, write_random_image

TIMESTAMP = datetime(2021, 4, 11, 20, 43, 9)
DCF_DIRECTORIES = ("100RECNX", "101RECNX", "100EK113", "100_BTCF", "100MEDIA", "100DSCIM")
FORMAT_FILES = ("gray.jpg", "cmyk.jpg", "16-bit.png", "a.png", "a.tif", "a.webp", "a.JPG", "a.jpeg")
SYSTEM_ENTRIES = ("._IMG_0001.JPG", ".Trashes", "Thumbs.db", "$RECYCLE.BIN")
UNUSUAL_PATHS = (
    "ខ្លារខិន/រូប ១.jpg",
    "雪豹/照片.jpg",
    'it\'s "odd", no/a  b.jpg',
    f"{'n' * 200}/" * 3 + "a.jpg",
)
NON_UTF8_PATH = os.fsdecode(b"caf\xe9/\xff.jpg")
FAILURE_REASONS = {
    "empty.jpg": "empty",
    "truncated.jpg": "cut short",
    "truncated with end marker.jpg": "cut short",
}


def populate_directory(directory):
    seeds = count()

    def write_image(relative_path, **options):
        return write_random_image(directory / relative_path, next(seeds), **options)

    data = write_image("corrupt/truncated.jpg").read_bytes()
    first_half = data[: len(data) // 2]
    contents = b"", first_half, first_half + b"\xff\xd9"
    for name, content in zip(FAILURE_REASONS, contents, strict=True):
        (directory / "corrupt" / name).write_bytes(content)
    for name in FORMAT_FILES:
        write_image(f"formats/{name}")
    for name, mode in (("gray.jpg", "L"), ("cmyk.jpg", "CMYK")):
        Image.open(directory / "formats" / name).convert(mode).save(directory / "formats" / name)
    Image.fromarray(np.full((240, 320), 40_000, np.uint16)).save(directory / "formats/16-bit.png")
    write_image("formats/a.mpo", save_all=True, append_images=[Image.new("RGB", (64, 48))])
    write_image("rotated.jpg", exif=build_exif(orientation=6))
    maker_note = build_maker_note("HyperFire", TIMESTAMP)
    write_image("dates/maker note.jpg", exif=build_exif(maker_note=maker_note))
    conflicting_note = build_maker_note("HyperFire 2", TIMESTAMP.replace(month=11, day=4))
    write_image("dates/conflicting.jpg", exif=build_exif("2021:04:11 20:43:09", conflicting_note))
    write_image("dates/none.jpg")
    write_image("dates/zeros.jpg", exif=build_exif("0000:00:00 00:00:00"))
    for name in DCF_DIRECTORIES:
        write_image(f"ridge/DCIM/{name}/IMG_0001.JPG")
    shutil.copytree(directory / "ridge", directory / "ridge copy")
    for path in (*UNUSUAL_PATHS, NON_UTF8_PATH, "=1+1/@a.jpg"):
        write_image(path)
    for path in ("._IMG_0001.JPG", ".Trashes/a.jpg", "$RECYCLE.BIN/a.jpg"):
        write_image(path)
    for name in ("Thumbs.db", "clip.AVI", "clip.mp4", "phone.heic"):
        (directory / name).write_bytes(b"data")
    write_random_image(create_project(directory / "project").examples_directory / "a.jpg")
    (directory / "ridge" / "loop").symlink_to(directory)


@pytest.fixture(scope="module")
def scan_cache():
    """Scan outcomes by frontend. The frontend fixtures are function-scoped, so cannot be shared."""
    return {}


@pytest.fixture(params=["cli_frontend", "gui_frontend"])
def scan_outcome(request, scan_cache, tmp_path):
    if request.param not in scan_cache:
        frontend = request.getfixturevalue(request.param)
        directory = tmp_path / "source"
        populate_directory(directory)
        original_contents = snapshot_directory(directory)
        summary = frontend.scan_directory(directory)
        rows = {row["file"]: row for row in frontend.export_image_rows()}
        scan_cache[request.param] = SimpleNamespace(
            summary=summary,
            is_source_unchanged=snapshot_directory(directory) == original_contents,
            rows=rows,
            coco=frontend.export_coco_document(),
            cameras={row[0]: row for row in frontend.list_cameras()},
            unscanned={
                str(Path(path).relative_to(directory)): (status, reason)
                for status, reason, path in frontend.list_unscanned_files()
            },
            rescan_summary=frontend.scan_directory(directory),
            project=open_project(frontend.project_directory),
        )
    return scan_cache[request.param]


def test_scan_does_not_modify_source_directory(scan_outcome):
    assert scan_outcome.is_source_unchanged


@pytest.mark.parametrize(("name", "reason"), FAILURE_REASONS.items())
def test_scan_reports_truncated_file_as_failure_with_reason(scan_outcome, name, reason):
    path = f"corrupt/{name}"
    row = scan_outcome.rows[path]
    assert row["status"] == "failed"
    assert reason in row["failure"]
    assert scan_outcome.unscanned[path] == ("failed", row["failure"])
    assert path in [failure["file_name"] for failure in scan_outcome.coco["failures"]]
    assert "3 files could not be read." in scan_outcome.summary


def test_rotated_image_is_upright_in_exports_and_when_loaded(scan_outcome):
    name, project = "rotated.jpg", scan_outcome.project
    row = scan_outcome.rows[name]
    (image,) = (image for image in scan_outcome.coco["images"] if image["file_name"] == name)
    (result,) = (result for result in list_results(project) if result.relative_path == name)
    assert (row["image_width"], row["image_height"]) == ("240", "320")
    assert (image["width"], image["height"]) == (240, 320)
    assert load_image(project, result.image_id).pil_image.size == (240, 320)


def test_scan_decodes_every_supported_format(scan_outcome):
    rows = [scan_outcome.rows[f"formats/{name}"] for name in (*FORMAT_FILES, "a.mpo")]
    assert {(row["failure"], row["image_width"]) for row in rows} == {("", "320")}


@pytest.mark.parametrize("name", ["maker note.jpg", "conflicting.jpg"])
def test_scan_uses_maker_note_only_without_standard_timestamp(scan_outcome, name):
    assert scan_outcome.rows[f"dates/{name}"]["timestamp"] == TIMESTAMP.isoformat()


def test_scan_counts_undated_images_and_exports_empty_timestamp(scan_outcome):
    rows = [scan_outcome.rows[f"dates/{name}"] for name in ("none.jpg", "zeros.jpg")]
    assert [row["timestamp"] for row in rows] == ["", ""]
    assert scan_outcome.cameras["dates"][2:5] == ("4", "2", str(TIMESTAMP))
    assert "Scanned 26 photos, 24 with no date." in scan_outcome.summary


def test_scan_keeps_equal_names_in_dcf_directories_distinct_under_one_station(scan_outcome):
    rows = [scan_outcome.rows[f"ridge/DCIM/{name}/IMG_0001.JPG"] for name in DCF_DIRECTORIES]
    assert len({row["sha256"] for row in rows}) == len(DCF_DIRECTORIES)
    assert {row["station"] for row in rows} == {"ridge"}


def test_scan_deduplicates_copies_and_rescans(scan_outcome):
    assert not [path for path in scan_outcome.rows if path.startswith("ridge copy")]
    assert "6 had been scanned already." in scan_outcome.summary
    assert "Scanned 0 photos. 32 had been scanned already." in scan_outcome.rescan_summary
    assert len(list_results(scan_outcome.project)) == 26 + len(FAILURE_REASONS)


def test_scan_reports_skip_reason_for_system_files_projects_and_symlink_loops(scan_outcome):
    expected = dict.fromkeys(SYSTEM_ENTRIES, SkipReason.LITTER) | {
        "project": SkipReason.PROJECT,
        "ridge/loop": SkipReason.LOOP,
        "phone.heic": SkipReason.FORMAT,
    }
    assert {path: scan_outcome.unscanned[path][1] for path in expected} == expected
    assert not [path for path in scan_outcome.rows if path.startswith(tuple(expected))]


def test_scan_counts_videos_as_skipped(scan_outcome):
    assert "Videos are not scanned; found 2." in scan_outcome.summary
    assert scan_outcome.unscanned["clip.AVI"] == ("skipped", SkipReason.VIDEO)


def test_unusual_paths_are_scanned_exported_and_reloaded(scan_outcome):
    for path in (*UNUSUAL_PATHS, r"caf\udce9/\udcff.jpg"):
        assert scan_outcome.rows[path]["station"] == path.rpartition("/")[0]
    results = [result for result in list_results(scan_outcome.project) if not result.failure]
    assert all(load_image(scan_outcome.project, result.image_id).width for result in results)


def test_csv_export_escapes_formula_in_path_and_station(scan_outcome):
    assert scan_outcome.rows["'=1+1/@a.jpg"]["station"] == "'=1+1"


def test_scan_of_real_camera_files_gives_expected_timestamp_size_and_outcome(frontend):
    directory = require_dataset("cameras")
    frontend.scan_directory(directory / "images")
    rows = {row["file"]: row for row in frontend.export_image_rows()}
    for expected in read_csv(directory / "expected.csv"):
        row = rows.pop(expected["file"])
        assert (row["status"] == "failed") == (expected["outcome"] == "failed")
        if expected["outcome"] == "read":
            assert row["timestamp"] == expected["timestamp"]
            assert row["image_width"] == expected["upright_width"]
            assert row["image_height"] == expected["upright_height"]
    assert not rows
