"""Builds catalogues with specified scan results, without running a neural network."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import select

from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.queries.common import get_or_create
from app.catalogue.queries.files import get_or_create_image, get_or_create_root_id
from app.catalogue.tables.deployments import Camera, Deployment, Station
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import FileLocation
from app.catalogue.tables.models import Embedding, ModelRecord, ModelSpecies, SpeciesPrediction
from app.domain.records import Box
from app.media.images import compute_sha256
from app.workflows.annotation.species import add_species
from tests.support.helpers import write_random_image

EMBEDDER = "dinov2-small/pooled+crop/2"
THRESHOLD = 0.3
IMAGE_SIZE = (320, 240)


@dataclass
class FakeDetection:
    box: tuple = (20, 20, 100, 100)
    score: float = 0.9
    category: str = "animal"
    species: str | None = None
    species_score: float = 0.8
    cluster: int = 0  # detections in the same cluster get similar embeddings


def make_embedding(cluster, noise_seed):
    """Return a float16 unit vector (768,) near the centroid of `cluster`."""
    centroid = np.random.default_rng(cluster).normal(size=768)
    noise = np.random.default_rng([cluster, noise_seed]).normal(size=768)
    embedding = centroid + 0.4 * noise
    return (embedding / np.linalg.norm(embedding)).astype("<f2")


def insert_row(session, row):
    """Insert `row`, and return its id."""
    session.add(row)
    session.flush()
    return row.id


class SurveyBuilder:
    """Writes image files under `directory`, and inserts the rows that a scan of them would."""

    def __init__(self, project, directory, species=("okapi", "bongo")):
        self.project = project
        self.directory = directory
        self.image_count = 0
        species_ids = {name: add_species(project, name) for name in species}
        project.history.clear()
        with project.catalogue.begin_write() as session:
            model = ModelRecord(digest="d", name="m", architecture="ar-fsod", threshold=THRESHOLD)
            self.model_id = insert_row(session, model)
            self.output_ids = {
                name: insert_row(
                    session, ModelSpecies(model_id=model.id, position=index, species_id=species_id)
                )
                for index, (name, species_id) in enumerate(species_ids.items())
            }

    def add_image(self, *detections, station="ridge", time=None, person_score=0.0):
        """Add an image with `detections`, and return its id, which is also its location id."""
        self.image_count += 1
        relative_path = f"{station}/{self.image_count}.jpg"
        path = write_random_image(self.directory / relative_path, self.image_count, IMAGE_SIZE)
        with self.project.catalogue.begin_write() as session:
            sha256 = compute_sha256(path.read_bytes())
            image = get_or_create_image(session, sha256, *IMAGE_SIZE, time)
            self.add_location(session, station, relative_path, image_id=image.id, size=1)
            inference = ImageInference(
                image_id=image.id,
                model_id=self.model_id,
                is_current=True,
                person_score=max(
                    [person_score, *(box.score for box in detections if box.category == "person")]
                ),
            )
            inference_id = insert_row(session, inference)
            for index, detection in enumerate(detections):
                self._add_detection(session, inference_id, detection, 99 * self.image_count + index)
            refresh_chunks(session, [image.id])
        return image.id

    def add_location(self, session, station, relative_path, **columns):
        key = {"root_id": get_or_create_root_id(session, str(self.directory)), "folder": station}
        deployment = session.scalar(select(Deployment).filter_by(**key)) or get_or_create(
            session,
            Deployment,
            key,
            station_id=get_or_create(session, Station, {"name": station}).id,
            camera_id=get_or_create(session, Camera, {"name": station}).id,
        )
        session.add(
            FileLocation(
                root_id=deployment.root_id,
                deployment_id=deployment.id,
                path=relative_path,
                modified_ns=1,
                **columns,
            )
        )

    def _add_detection(self, session, inference_id, detection, noise_seed):
        row = Detection(
            finding_id=inference_id,
            kind=detection.category,
            score=detection.score,
            **vars(Box(*detection.box)),
        )
        detection_id = insert_row(session, row)
        vector = make_embedding(detection.cluster, noise_seed).tobytes()
        session.add(Embedding(detection_id=detection_id, embedder=EMBEDDER, vector=vector))
        if detection.species:
            session.add(
                SpeciesPrediction(
                    id=detection_id,
                    output_id=self.output_ids[detection.species],
                    score=detection.species_score,
                    is_accepted=detection.species_score >= 0.5,
                )
            )
