"""Average precision of a project's model on images with ground-truth boxes."""

from contextlib import closing
from functools import partial
from pathlib import Path

from app.domain.text import make_name_key
from app.errors import UserError
from app.media.images import DecodedImage, read_image
from app.workflows.annotation.label_import import read_label_file
from app.workflows.inference.classify import ImageClassifier
from app.workflows.models.loading import (
    load_model_pair,
    to_detection_records,
    to_image_tensor,
)
from app.workflows.project.lifecycle import Project
from detector import AveragePrecision, Predictor, Runtime, ScoredBox, compute_average_precision
from detector.config.model import CATEGORIES
from detector.utils.progress import ProgressCallback, ignore_progress


def evaluate_model(
    project: Project,
    label_path: Path,
    image_directory: Path,
    runtime: Runtime,
    progress: ProgressCallback = ignore_progress,
    architecture: str | None = None,
) -> dict[str, AveragePrecision]:
    """Return the AP of each class in `label_path`, for the predictions that a scan would store.

    The project is not modified.
    """
    detection_model, current_model = load_model_pair(project, architecture)
    label_file = read_label_file(label_path, image_directory)
    if all(box.is_crowd for image in label_file.images for box in image.boxes):
        raise UserError(f"{label_path} holds no boxes. Export it again with its annotations.")
    class_names = {make_name_key(name): name for name in label_file.class_names}
    model_keys = {*CATEGORIES, *(species.key for species in current_model.species if species)}
    if model_keys.isdisjoint(class_names):
        raise UserError(
            f"The model knows none of the species in {label_path}. Train it on them first."
        )

    def evaluate_image(
        classifier: ImageClassifier, index: int
    ) -> tuple[list[ScoredBox], list[ScoredBox]]:
        _, image = read_image(image_directory / label_file.images[index].file)
        gt_boxes = [
            ScoredBox(index, make_name_key(label.name), label.box.xywh, is_crowd=label.is_crowd)
            for label in label_file.images[index].scale_boxes(image.width, image.height)
        ]
        return gt_boxes, _predict_boxes(classifier, image, index)

    def evaluate_images(runtime: Runtime) -> dict[str, AveragePrecision]:
        gt_boxes: list[ScoredBox] = []
        predictions: list[ScoredBox] = []
        predictor = Predictor(detection_model, runtime, progress)
        task = partial(evaluate_image, ImageClassifier(current_model, predictor, progress))
        with closing(runtime.map_in_parallel(task, range(len(label_file.images)))) as results:
            for done_count, (image_gt_boxes, image_predictions) in enumerate(results, start=1):
                gt_boxes += image_gt_boxes
                predictions += image_predictions
                progress("Evaluating", done_count, len(label_file.images))
        return compute_average_precision(gt_boxes, predictions)

    scores = runtime.retry_on_out_of_memory(evaluate_images, progress)
    return {class_names[key]: score for key, score in scores.items()}


def _predict_boxes(
    classifier: ImageClassifier, image: DecodedImage, image_index: int
) -> list[ScoredBox]:
    """Return each detection in `image` under its category, and each animal also under a species.

    A species prediction is scored by the product of the detection score and the species score.
    """
    (detections,) = classifier.predictor.detect_objects([to_image_tensor(image)])
    records = to_detection_records(detections, image)
    boxes = [
        ScoredBox(image_index, record.category, record.box.xywh, record.score) for record in records
    ]
    return boxes + [
        ScoredBox(
            image_index,
            name.species.key,
            records[index].box.xywh,
            records[index].score * name.score,
        )
        for index, name in classifier.classify_animals(image, detections).items()
    ]
