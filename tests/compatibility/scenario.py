"""The commands and edits that produce the contents of a project or model archive."""

from unittest import mock

import torch
from PIL import ExifTags, Image

from app.cli import commands
from app.domain.filters import ResultFilter
from app.workflows.annotation.decisions import reject_boxes, relabel_boxes
from app.workflows.annotation.species import add_species
from app.workflows.project.lifecycle import open_project
from app.workflows.training import train
from tests.support.factories.examples import list_results
from tests.support.helpers import build_coco_document, write_json, write_random_image

CPU_FP32_OPTIONS = "--device=cpu", "--precision=fp32"
EXPORT_MIN_SCORE = 0.02
MIN_QUANTIZED_ELEMENTS = 2_000
UNQUANTIZED_MODULES = "species_classifier", "background_suppressor"
# The approximate number of quantization steps between zero and the RMS of a weight row.
STEPS_PER_RMS = 1.2
# The setup time and the downtime each exclude one image, which the archived results then flag.
FIELD_SHEET = """\
Station,Latitude,Longitude,Setup_date,Retrieval_date,Problem1_from,Problem1_to,Habitat
ridge,1.41,28.53,2026-03-02 12:00,2026-03-09,2026-03-02 14:00,2026-03-02 15:00,forest
"""


def run_command(*arguments):
    exit_code = commands([*map(str, arguments)], standalone_mode=False)
    assert not exit_code, f"{arguments[0]} failed with exit code {exit_code}"


def create_annotated_project(directory, image_count):
    """Write `image_count` images and two other files to `card`, and import labels to `project`."""
    station_directory = directory / "card" / "ridge"
    for index in range(image_count):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:03:01 1{index}:00:00"}
        write_random_image(station_directory / f"{index}.jpg", index, exif=exif)
    (station_directory / "broken.jpg").write_bytes(b"not a photo")
    (station_directory / "clip.avi").write_bytes(b"not a video")
    boxes = [
        ("ridge/0.jpg", "okapi", (40, 40, 150, 120)),
        ("ridge/1.jpg", "bongo", (120, 60, 140, 140)),
    ]
    label_path = write_json(directory / "card.json", build_coco_document(boxes))
    run_command("new", directory / "project")
    run_command("import", directory / "project", label_path, "--images", directory / "card")


def quantize_weights(model):
    """Round the large weight tensors of `model` in place to a few levels, so that they compress.

    This ruins the model's accuracy, but its outputs still depend on every tensor.
    """
    for name, weights in model.state_dict().items():
        if weights.numel() >= MIN_QUANTIZED_ELEMENTS and not name.startswith(UNQUANTIZED_MODULES):
            row_rms = weights.flatten(1).square().mean(1).sqrt().clamp(min=1e-6)
            steps = torch.exp2((row_rms / STEPS_PER_RMS).log2().round())
            steps = steps.view(-1, *[1] * (weights.dim() - 1))
            # Adding 0 turns -0.0 into 0.0.
            weights.copy_((weights / steps).round() * steps + 0)


def train_quantized_model(project_directory, architecture):
    fine_tune = train.fine_tune

    def fine_tune_quantized_model(*args, **kwargs):
        result = fine_tune(*args, **kwargs)
        quantize_weights(result.model)
        return result

    with mock.patch.object(train, "fine_tune", side_effect=fine_tune_quantized_model) as patched:
        run_command("train", project_directory, "--model", architecture, *CPU_FP32_OPTIONS)
    patched.assert_called_once()


def review_detections(project_directory):
    """Set a scientific name, relabel the first unreviewed detection and reject the last."""
    project = open_project(project_directory)
    add_species(project, "okapi", "Okapia johnstoni")
    results = list_results(project, ResultFilter(threshold=EXPORT_MIN_SCORE))
    first, *_, last = (box for result in results for box in result.boxes if not box.is_reviewed)
    relabel_boxes(project, [first], "bongo")
    reject_boxes(project, [last])


def create_project_files(directory):
    """Create `card`, `project` and `results.csv` in `directory`, after edits of every kind."""
    project, source = directory / "project", directory / "card"
    create_annotated_project(directory, image_count=6)
    run_command("mark", project, source / "ridge" / "2.jpg", "--blank")
    run_command("mark", project, source / "ridge" / "3.jpg", "--not", "okapi")
    train_quantized_model(project, "ar-fsod")
    run_command("scan", project, source, *CPU_FP32_OPTIONS)
    review_detections(project)
    run_command("clock", project, "ridge", "--showed=2026-03-01T10:00", "--true=2026-03-02T11:30")
    (directory / "sheet.csv").write_text(FIELD_SHEET)
    run_command("field-sheet", project, directory / "sheet.csv")
    times = "--showed=2026-03-01T15:00", "--true=2026-03-03T09:00"
    run_command("clock", project, "ridge", *times, "--first-file=5.jpg", "--last-file=5.jpg")
    run_command("mark", project, source / "ridge" / "4.jpg", "--person")
    run_command("field", project, "Collar", "--type", "number")
    run_command("season", project, "dry", "--from", "2026-03-01", "--to", "2026-03-31")
    (directory / "reviews.csv").write_text(
        "file,label,count,sex,starred,reviewer,Collar\nridge/5.jpg,okapi,2,female,true,R1,7\n"
    )
    run_command("import-reviews", project, directory / "reviews.csv")
    run_command("settings", project, "--minutes", 60)
    run_command("export", project, directory / "results.csv", "--min-score", EXPORT_MIN_SCORE)


def create_model_files(directory, architecture):
    """Create `card`, a `model.safetensors` of `architecture` and `results.csv` in `directory`."""
    model_path = directory / "model.safetensors"
    create_annotated_project(directory, image_count=2)
    train_quantized_model(directory / "project", architecture)
    run_command("export-model", directory / "project", model_path)
    # Scan in a new project, so that the results contain no manual annotations.
    recipient = directory / "recipient"
    run_command("new", recipient)
    run_command("import-model", recipient, model_path)
    run_command("scan", recipient, directory / "card", *CPU_FP32_OPTIONS)
    run_command("export", recipient, directory / "results.csv", "--min-score", EXPORT_MIN_SCORE)
