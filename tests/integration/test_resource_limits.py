"""Input above a documented limit is rejected before it can exhaust a memory-limited process."""

import json
import os
import struct
import subprocess
import sys
import zlib

import pytest
import torch
from PIL import Image

from app.formats.importers.common import MAX_BOXES_PER_IMAGE, MAX_SMALL_FILE_BYTES
from app.formats.importers.json_stream import MAX_ENTRY_CHARACTERS, MAX_JSON_BYTES
from app.media.images import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from detector.models import checkpoint
from tests.support.factories.model_files import write_model_file
from tests.support.helpers import PROJECT_ROOT, build_coco_document, write_json, write_random_image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

# The memory limit is relative to the usage after imports. An allocation failure can surface as a
# rejection, so the script also reports the cause of every error.
READER_SCRIPT = """
import json, re, resource, sys
from pathlib import Path

from app.errors import UserError
from app.media.images import read_image
from app.workflows.annotation.label_import import read_label_file
from detector.errors import DetectorError
from detector.models.checkpoint import load_model

def read_file(path):
    if path.suffix == ".safetensors":
        return load_model(path).config.species
    if path.suffix in (".jpg", ".png"):
        _, image = read_image(path)
        return image.width, image.height
    images = read_label_file(path, path.parent).images
    return [len(image.scale_boxes(320, 240)) for image in images]

used_bytes = 1024 * int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 180 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
outcomes = {}
for path in map(Path, sys.argv[1:]):
    try:
        outcomes[path.name] = str(read_file(path))
    except (UserError, DetectorError) as error:
        outcomes[path.name] = f"{error} {error.__cause__!r}"
print(json.dumps(outcomes))
"""
EXPECTED_OUTCOMES = {
    "too many pixels.jpg": "more than 250 million pixels",
    "too many pixels.png": "more than 250 million pixels",
    "max pixels.jpg": "(20000, 12500)",
    "oversized.jpg": "larger than 1 GB",
    "oversized.json": "limit of 10,000 MB",
    "long entry.json": "limit of 30 MB",
    "oversized.xml": "limit of 1 MB",
    "oversized.txt": "limit of 1 MB",
    "oversized.yaml": "limit of 1 MB",
    "deeply nested.json": "not valid JSON",
    "too many boxes.json": "more than 2,000 boxes",
    "max boxes.json": "[2000]",
    "oversized.safetensors": "larger than 200 MB",
    "long header.safetensors": "SafetensorError",
    "zero width.safetensors": "ValueError",
    "many species.safetensors": "ValueError",
    "valid.safetensors": "('okapi', 'bongo')",
}


def write_image_files(directory):
    jpeg = write_random_image(directory / "a.jpg").read_bytes()
    size_offset = jpeg.index(b"\xff\xc0") + 5
    (directory / "too many pixels.jpg").write_bytes(
        jpeg[:size_offset] + struct.pack(">2H", 12_500, 20_001) + jpeg[size_offset + 4 :]
    )
    png_path = write_random_image(directory / "too many pixels.png")
    png = png_path.read_bytes()
    header = b"IHDR" + struct.pack(">2I", 10**6, 10**6) + png[24:29]
    png_path.write_bytes(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:])
    Image.new("L", (20_000, MAX_IMAGE_PIXELS // 20_000), 90).save(directory / "max pixels.jpg")


def write_label_files(directory):
    for name, excess_count in (("max boxes.json", 0), ("too many boxes.json", 1)):
        boxes = [("a.jpg", "ibex", (1, 2, 30, 40))] * (MAX_BOXES_PER_IMAGE + excess_count)
        write_json(directory / name, build_coco_document(boxes))
    (directory / "deeply nested.json").write_text("[" * 10**6)
    (directory / "long entry.json").write_text('{"info": "' + "x" * 2 * MAX_ENTRY_CHARACTERS + '"}')
    (directory / "classes.txt").write_text("ibex")


def write_model_files(directory):
    write_model_file(directory / "valid.safetensors")
    # This tensor has no elements, but allocating its rows at their real width exhausts memory.
    write_model_file(
        directory / "zero width.safetensors", {}, {"scenery.embeddings": torch.ones(10**7, 0)}
    )
    write_model_file(directory / "many species.safetensors", {"species": ["a"] * 10**5})
    (directory / "long header.safetensors").write_bytes(struct.pack("<Q", 2**40) + b"{}")


def write_oversized_files(directory):
    max_bytes_by_extension = dict.fromkeys(("xml", "txt", "yaml"), MAX_SMALL_FILE_BYTES) | {
        "jpg": MAX_IMAGE_BYTES,
        "json": MAX_JSON_BYTES,
        "safetensors": checkpoint.MAX_FILE_BYTES,
    }
    for extension, max_bytes in max_bytes_by_extension.items():
        (sparse_path := directory / f"oversized.{extension}").touch()
        os.truncate(sparse_path, max_bytes + 1)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    write_image_files(directory)
    write_label_files(directory)
    write_model_files(directory)
    write_oversized_files(directory)
    paths = [directory / name for name in EXPECTED_OUTCOMES]
    output = subprocess.check_output(
        [sys.executable, "-c", READER_SCRIPT, *paths],
        cwd=PROJECT_ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    return json.loads(output)


@pytest.mark.parametrize("name", EXPECTED_OUTCOMES)
def test_input_is_accepted_at_limit_and_rejected_above_it(outcomes, name):
    assert EXPECTED_OUTCOMES[name] in outcomes[name]
