import pytest
import torch

from detector.inference.engine import load_dinov2
from detector.inference.grad_cam import compute_activation_map
from detector.utils.progress import ignore_progress


def test_activation_map_weights_centered_activations_by_their_own_gradients():
    activations = torch.tensor([[[6.0, 2.0, 0.0, 0.0]], [[1.0, 1.0, 1.0, 5.0]]])
    gradients = torch.tensor([[[1.0, 7.0, 0.0, 0.0]], [[0.0, 0.0, 0.0, -1.0]]])

    # The contributions are 4, 0, 0 and -3, before smoothing by (1, 2, 1) / 8.
    assert compute_activation_map(activations, gradients)[0].tolist() == pytest.approx(
        [1, 0.5, 0, 0]
    )


def test_encoder_split_at_last_attention_gives_the_same_tokens(cpu_runtime):
    backbone = load_dinov2(cpu_runtime.to_fp32(), ignore_progress)
    crops = torch.randint(256, (1, 3, 28, 42), generator=torch.Generator().manual_seed(0)).byte()
    encoder = backbone.encoder
    tokens = encoder.run_until_last_attention(crops, backbone.get_position_embeddings(crops))
    torch.testing.assert_close(
        encoder.run_from_last_attention(*tokens), backbone.encode_crops(crops, True)
    )
