"""Synthetic surveys and models for burst classification, which run no neural network."""

from datetime import datetime, timedelta

import numpy as np
lazy import torch

from detector.config.model import CROP_EMBEDDING_SIZE, OreFsDetConfig
from tests.support.factories.surveys import FakeDetection, make_embedding
lazy from detector import FewShotModel, save_model

START_TIME = datetime(2026, 1, 1)


class FakeCropEmbedder:
    """Replaces `CropEmbedder`. An embedding is a function of the crop's pixels."""

    def __init__(self):
        self.crop_count = self.load_count = 0

    def __call__(self, runtime, progress):
        return self

    def load_backbone(self):
        self.load_count += 1

    def embed_boxes(self, image, boxes):
        self.crop_count += len(boxes)
        seeds = [int(image[:, y1:y2, x1:x2].sum()) for x1, y1, x2, y2 in boxes.long().tolist()]
        vectors = [np.random.default_rng(seed).normal(size=CROP_EMBEDDING_SIZE) for seed in seeds]
        return torch.nn.functional.normalize(torch.tensor(np.array(vectors))).half()


def add_burst(builder, hour, *frames, station="ridge"):
    """Add one image per frame, which lists (cluster, score) pairs, and return the image ids."""
    return [
        builder.add_image(
            *(
                FakeDetection((150 * index, 20, 100, 100), score, cluster=cluster)
                for index, (cluster, score) in enumerate(frame)
            ),
            station=station,
            time=START_TIME + timedelta(hours=hour, seconds=second),
        )
        for second, frame in enumerate(frames)
    ]


def add_lookalike_survey(builder):
    """Add nine bursts: four of each of two animals that are nearly okapi, and then an okapi."""
    for hour, (cluster, species_score) in enumerate([(1, 0.2)] * 4 + [(2, 0.4)] * 4 + [(0, 0.9)]):
        detection = FakeDetection(species="okapi", species_score=species_score, cluster=cluster)
        builder.add_image(detection, time=START_TIME + timedelta(hours=hour))


def write_cluster_model(path, clusters):
    """Write a model with five supports for each species of `clusters`, which maps it to a cluster.

    Like a file of format 2, it has no survey classifier.
    """
    model = FewShotModel(OreFsDetConfig(species=tuple(clusters)))
    classifier = model.species_classifier
    supports = [[make_embedding(key, 10**6 + n) for n in range(5)] for key in clusters.values()]
    supports = torch.tensor(np.array(supports)).float()
    classifier.supports = supports.flatten(0, 1)
    classifier.support_species = torch.arange(len(clusters)).repeat_interleave(5)
    classifier.classifier.weight.data = supports.mean(dim=1)
    classifier.similarity_thresholds.fill_(0.6)
    classifier.temperatures.fill_(0.08)
    save_model(model, path)
    return path
