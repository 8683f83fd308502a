"""Single-image inference with the current model, for box suggestions and similarity queries."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.catalogue.queries.models import find_current_model_id
from app.domain.records import ANIMAL, Box, ResultBox
from app.domain.scanning import DetectionRecord
from app.media.images import DecodedImage, read_image
from app.workflows.inference.predictor_cache import PredictorCache
from app.workflows.models import loading, registry
from app.workflows.project.images import load_image
from app.workflows.review.similarity import SimilarityQuery
from detector import Predictor, Runtime


def suggest_boxes(cache: PredictorCache, image_id: int, runtime: Runtime) -> list[ResultBox]:
    """Detect the animals in the unscanned image `image_id`, in order of decreasing score."""
    image = load_image(cache.project, image_id)
    return [
        ResultBox(
            animal.box,
            ANIMAL,
            animal.score,
            nearest_species=None,
            species_score=None,
            image_id=image_id,
        )
        for animal in _run_with_predictor(cache, runtime, partial(_detect_animals, image=image))
    ]


def build_box_query(
    cache: PredictorCache, result_box: ResultBox, runtime: Runtime
) -> SimilarityQuery:
    image = load_image(cache.project, result_box.image_id)
    return _run_with_predictor(
        cache, runtime, partial(_build_query, image=image, box=result_box.box)
    )


def build_image_query(cache: PredictorCache, path: Path, runtime: Runtime) -> SimilarityQuery:
    """Embed the highest-scoring animal in the image at `path`, or else the whole image."""
    _, image = read_image(path)
    animals = _run_with_predictor(cache, runtime, partial(_detect_animals, image=image))
    box = animals[0].box if animals else Box(0, 0, image.width, image.height)
    return _run_with_predictor(cache, runtime, partial(_build_query, image=image, box=box))


def _detect_animals(predictor: Predictor, image: DecodedImage) -> list[DetectionRecord]:
    (detections,) = predictor.detect_objects([loading.to_image_tensor(image)])
    return [
        record
        for record in loading.to_detection_records(detections, image)
        if record.category == ANIMAL and record.score >= predictor.model.config.threshold
    ]


def _build_query(predictor: Predictor, image: DecodedImage, box: Box) -> SimilarityQuery:
    embedding = loading.embed_image_box(predictor, image, box)
    return SimilarityQuery(predictor.model.config.embedder, embedding.cpu().half().numpy())


def _run_with_predictor[Result](
    cache: PredictorCache, runtime: Runtime, task: Callable[[Predictor], Result]
) -> Result:
    with cache.project.catalogue.begin_read() as session:
        model_id = find_current_model_id(session)
    architecture = registry.get_default_architecture(cache.project)
    return runtime.retry_on_out_of_memory(
        lambda runtime: task(cache.get_predictor(model_id, architecture, runtime))
    )
