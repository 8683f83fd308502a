from itertools import combinations

import torch
from torch.nn import functional

from detector.training.clustering.survey_clusters import SurveyClusters, link_by_average

EMBEDDING_SIZE = 64


def list_partition(cluster_indices):
    return sorted(
        (cluster_indices == index).nonzero()[:, 0].tolist() for index in cluster_indices.unique()
    )


def test_link_by_average_equals_merging_one_pair_at_a_time():
    vectors = functional.normalize(torch.randn(24, 4, generator=torch.Generator().manual_seed(0)))
    similarities = vectors @ vectors.T
    expected = [[index] for index in range(len(vectors))]
    while True:
        pairs = combinations(expected, 2)
        best, first, second = max((similarities[a][:, b].mean(), a, b) for a, b in pairs)
        if best < 0.3:
            break
        first += expected.pop(expected.index(second))
    assert list_partition(link_by_average(similarities, 0.3)) == sorted(map(sorted, expected))


def test_descriptors_with_and_without_crop_embeddings_form_separate_clusters():
    generator = torch.Generator().manual_seed(0)
    species = torch.tensor([0] * 4 + [1] * 4 + [2] * 3 + [3])
    centroids = torch.randn(4, 2, EMBEDDING_SIZE, generator=generator)
    noise = 0.3 * torch.randn(len(species), 2, EMBEDDING_SIZE, generator=generator)
    descriptors = functional.normalize(centroids[species] + noise, dim=2).flatten(1).half()
    descriptors[species == 2, EMBEDDING_SIZE:] = 0
    clusters = SurveyClusters(descriptors[:-1], EMBEDDING_SIZE)
    cluster_indices = clusters.assign_descriptors(descriptors)
    assert list_partition(cluster_indices) == list_partition(species)
    assert (cluster_indices < 0).tolist() == (species == 3).tolist()


def test_empty_sample_makes_every_descriptor_an_outlier():
    clusters = SurveyClusters(torch.zeros(0, 2 * EMBEDDING_SIZE), EMBEDDING_SIZE)
    assert clusters.assign_descriptors(torch.ones(2, 2 * EMBEDDING_SIZE)).tolist() == [-1, -1]
