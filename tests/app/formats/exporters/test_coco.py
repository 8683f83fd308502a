from dataclasses import replace

from pycocotools.coco import COCO

from app.ecology.analysis import ImageEventIndex
from app.formats.exporters.coco import write_coco
from tests.support.factories.image_results import BLANK_RESULT, RESULTS


def test_write_coco_output_loads_in_pycocotools(tmp_path):
    output_path = tmp_path / "out.json"
    scientific_names = {"雪豹": "", "=1+1": ""}
    write_coco(RESULTS, scientific_names, [BLANK_RESULT.root_path], output_path, ImageEventIndex())
    coco = COCO(output_path)
    file_names = {image_id: image["file_name"] for image_id, image in coco.imgs.items()}
    assert file_names == {1: "ridge/a.jpg", 2: "c.jpg"}
    annotation = coco.anns[1]
    assert annotation["image_id"] == 2
    assert (annotation["bbox"], annotation["area"]) == ([1.3, 2, 30, 40], 1200)
    assert coco.cats[annotation["category_id"]]["name"] == "雪豹"
    assert coco.dataset["failures"] == [{"file_name": "b.jpg", "failure": "the file is empty"}]


def test_write_coco_disambiguates_equal_paths_in_different_scan_roots(tmp_path):
    results = [BLANK_RESULT, replace(BLANK_RESULT, root_path="/cards/two")]
    root_paths = [result.root_path for result in results]
    write_coco(results, {}, root_paths, tmp_path / "out.json", ImageEventIndex())
    file_names = [image["file_name"] for image in COCO(tmp_path / "out.json").imgs.values()]
    assert file_names == ["one/ridge/a.jpg", "two/ridge/a.jpg"]
