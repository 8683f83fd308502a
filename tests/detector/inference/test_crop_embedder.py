import pytest
import torch

from detector.config.model import CROP_EMBEDDING_SIZE
from detector.inference.crop_embedder import CropEmbedder
from detector.runtime.devices import Runtime
from tests.support.factories.detector_inputs import load_animal_image
from tests.support.helpers import requires_cuda


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
def test_embed_boxes_separates_species(device):
    embedder = CropEmbedder(Runtime.select_device(device))
    images = (
        load_animal_image("zebra"),
        load_animal_image("zebra", -1),
        load_animal_image("elephant"),
    )

    embeddings = torch.cat([embedder.embed_boxes(image, boxes[:1]) for image, boxes in images])

    assert (embeddings.shape, embeddings.dtype) == ((3, CROP_EMBEDDING_SIZE), torch.float16)
    itself, same_species, other_species = (embeddings.float() @ embeddings[0].float()).tolist()
    assert itself == pytest.approx(1, abs=1e-2)
    assert same_species > other_species + 0.2
