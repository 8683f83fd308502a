import json

import pytest

from app.errors import UserError
from app.formats.importers.image_paths import DirectoryIndex
from app.formats.importers.json_stream import MAX_JSON_BYTES
from app.formats.importers.megadetector import is_megadetector, read_megadetector
from app.media.discovery import ListedFile
from detector.utils.progress import ignore_progress
from tests.support.helpers import write_json

CATEGORIES = {"0": "empty", "1": "Red deer", "2": "Human", "3": "vehicle"}


def build_detection(category="1", conf=0.9, bbox=(0.25, 0.25, 0.5, 0.5)):
    return {"category": category, "conf": conf, "bbox": bbox}


def build_document(*detections, **fields):
    images = [{"file": "a.jpg", "detections": detections}]
    return {"detection_categories": CATEGORIES, "images": images} | fields


def read_results(path, file_names=("a.jpg", "b.jpg")):
    """Return the `ImportedResult` of each of `file_names` that the file at `path` has one for."""
    detection_file = read_megadetector(path)
    index = DirectoryIndex(path.parent, lambda: [ListedFile(name, 1, 1) for name in file_names])
    detection_file.match_files(index, ignore_progress)
    return {
        file.path: detection_file.decode_entry(entry)
        for file, entry in detection_file.iterate_matches(index)
    }


def test_read_megadetector_sorts_by_score_and_drops_void_detections(tmp_path):
    void_detections = (
        build_detection("0"),
        build_detection("9"),
        build_detection(conf=-0.9),
        build_detection(conf=0.001),
        build_detection(bbox=[1, 0.5, 0, 0.1]),
    )
    document = build_document(
        build_detection(3, 0.2),
        build_detection("2", 0.5, [0.75, 0, 0.5, 1]),
        build_detection(),
        *void_detections,
    )
    (tmp_path / "md.json").write_text(json.dumps(document), encoding="utf-8-sig")
    detections = read_results(tmp_path / "md.json")["a.jpg"].detections
    assert [detection.category for detection in detections] == ["animal", "person", "vehicle"]
    assert detections[1].box.xywh == (0.75, 0, 0.25, 1)


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({}, 0.2),
        ({"detector": "C:\\models\\md_v4.1.0.pb", "format_version": "1.0"}, 0.8),
        ({"detector": "md_v5a.pt", "detector_metadata": {"typical_detection_threshold": 0.3}}, 0.3),
    ],
)
def test_read_megadetector_takes_threshold_from_metadata_or_version(tmp_path, info, expected):
    detection_file = read_megadetector(write_json(tmp_path / "md.json", build_document(info=info)))
    assert detection_file.threshold == expected
    assert "models" not in detection_file.detector_name


def test_read_megadetector_accepts_missing_categories_and_every_failure_form(tmp_path):
    images = [
        {"file": "a.jpg", "max_detection_conf": 0.9, "detections": [build_detection("2")]},
        {"file": "b.jpg", "failure": "Failure image access"},
        {"file": "c.jpg", "failure": "Failure inference", "detections": []},
        {"file": "d.jpg", "detections": None},
    ]
    path = write_json(tmp_path / "md.json", {"images": images})
    assert is_megadetector(path)
    ((name, result),) = read_results(path).items()
    assert (name, [detection.category for detection in result.detections]) == ("a.jpg", ["person"])
    assert read_megadetector(path).failure_count == 3


@pytest.mark.parametrize(
    ("detections", "expected_score"),
    [
        ([build_detection(conf=float("nan"))], 0),
        ([build_detection("2", float("nan"))], 1),
        ([build_detection("2", 0.02, [0, None, 1, 1])], 0.02),
        ([build_detection(bbox=float("nan")), build_detection("2", 0.5)], 0.5),
        ([build_detection(bbox=[0, 0, float("inf"), 1]), build_detection()], 0),
    ],
)
def test_non_finite_value_invalidates_only_its_entry(tmp_path, detections, expected_score):
    document = build_document(*detections)
    document["images"].append({"file": "b.jpg", "detections": [build_detection()]})
    results = read_results(write_json(tmp_path / "md.json", document))
    assert results["a.jpg"] == ([], expected_score, False)
    assert len(results["b.jpg"].detections) == 1


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (build_document(build_detection(conf=90)), "a box of a.jpg"),
        (build_document(build_detection(conf=float("nan"))), "not a number"),
        (build_document(build_detection(bbox=[10, 10, 200, 100])), "fractions"),
        (build_document(build_detection(bbox=[0.5, 0.5, -0.2, 0.1])), "fractions"),
        (build_document(build_detection(bbox=[0.5])), "fractions"),
        (build_document(images=[{"file": "a.jpg"}]), "'detections'"),
        (build_document(images=[{"file": "a.jpg", "detections": ""}]), "not a list"),
        (
            build_document(
                images=build_document()["images"] + build_document(build_detection())["images"]
            ),
            "twice",
        ),
        (build_document(images=["a.jpg"]), "not in MegaDetector format"),
        ([build_document()], "not in MegaDetector format"),
    ],
)
def test_read_megadetector_error_names_cause(tmp_path, document, expected):
    with pytest.raises(UserError, match=expected):
        read_results(write_json(tmp_path / "md.json", document))


def test_private_failure_stays_private(tmp_path):
    document = build_document()
    document["images"].append({"file": "b.jpg", "failure": "NaN", "may_hold_person": True})
    assert read_results(write_json(tmp_path / "md.json", document))["b.jpg"] == ([], 1, False)


def test_read_megadetector_rejects_file_over_size_limit(tmp_path):
    path = tmp_path / "md.json"
    with path.open("wb") as file:
        file.seek(MAX_JSON_BYTES)
        file.write(json.dumps(build_document()).encode())
    assert is_megadetector(path)
    with pytest.raises(UserError, match="limit"):
        read_megadetector(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("key_step", [1, -1])
def test_read_megadetector_ignores_encoding_key_order_and_nan(tmp_path, encoding, key_step):
    document = build_document(build_detection("2"), info={"detector": "md_v5a.pt"})
    expected = read_results(write_json(tmp_path / "clean.json", document))
    document["images"][0] |= {"failure": float("nan"), "temperature": float("inf")}
    document["images"].append({"file": "b.jpg", "detections": float("nan")})
    document["info"]["detector_metadata"] = {"typical_detection_threshold": float("nan")}
    path = tmp_path / "md.json"
    path.write_text(json.dumps(dict([*document.items()][::key_step]), indent=1), encoding=encoding)
    assert is_megadetector(path)
    assert read_results(path) == expected
    assert expected["a.jpg"].person_score == 0.9


@pytest.mark.parametrize(
    "name", ["caf\udce9.jpg", "\U0001f405.jpg", "\u1781\u17d2\u179b\u17b6.jpg"]
)
def test_read_megadetector_matches_escaped_file_name(tmp_path, name):
    document = build_document(images=[{"file": f"D:\\udc80\\{name}", "detections": []}])
    (tmp_path / "md.json").write_text(json.dumps(document))
    assert list(read_results(tmp_path / "md.json", [name])) == [name]


@pytest.mark.parametrize(
    ("fields", "expected_categories", "expected_score"),
    [
        ({"classifications": [["7", 0.8], ["8", 0.2]]}, ["person"], 0.8),
        ({"classifications": [["8", 0.9], ["7", 0.1]]}, ["animal"], 0.1),
        ({"classifications": [["8", 1.0]]}, ["animal"], 0),
        ({"classifications": [[9, 0.7]]}, ["person"], 0.7),
        ({"category": 2.0, "bbox": [1, 0.5, 0, 0.1]}, [], 0.9),
    ],
)
def test_person_score_covers_classifications_and_dropped_boxes(
    tmp_path, fields, expected_categories, expected_score
):
    document = build_document(
        build_detection() | fields,
        classification_categories={"7": "Humans", "8": "human louse", "9": "hs"},
        classification_category_descriptions={"9": "990a;mammalia;hominidae;homo;sapiens;"},
    )
    detections, person_score, _ = read_results(write_json(tmp_path / "md.json", document))["a.jpg"]
    assert [detection.category for detection in detections] == expected_categories
    assert person_score == expected_score
