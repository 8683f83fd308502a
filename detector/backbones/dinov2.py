"""DINOv2 as a frozen backbone. The channel counts below are those of DINOv2-small.

Shapes: an image of H x W pixels has h x w = H/14 x W/14 patch tokens. With the class token, which
comes first, it has T = 1 + h * w tokens.
"""

import re
from collections.abc import Callable
from functools import lru_cache

import timm
import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from detector.backbones.base import Backbone, FeatureMaps, FeatureSpec

PATCH_SIZE = 14
EMBED_DIM = 384
# The output of the eighth block retains object boundaries; that of the last is more semantic.
MIDDLE_BLOCK = 8
_TIMM_MODELS_BY_WIDTH = {384: "vit_small_patch14_dinov2", 768: "vit_base_patch14_dinov2"}

# Maps parts of the tensor keys of the transformers library to timm's.
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


class Dinov2Encoder(nn.Module):
    """The vision transformer, with the position embeddings as an input so that it is traceable."""

    def __init__(
        self, vit: VisionTransformer, normalize_images: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.vit = vit
        self.normalize_images = normalize_images

    def forward(self, images: Tensor, position_embeddings: Tensor) -> list[Tensor]:
        """Encode uint8 `images` (B, 3, H, W) with `position_embeddings` (B, T, 384).

        Returns one tensor (B, T, 768): the middle block's channels, then the last block's.
        """
        middle = self.vit.blocks[:MIDDLE_BLOCK](self._embed_patches(images, position_embeddings))
        last = self.vit.blocks[MIDDLE_BLOCK:](middle)
        return [torch.cat([self.vit.norm(middle), self.vit.norm(last)], dim=2)]

    def run_until_last_attention(
        self, images: Tensor, position_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the last block's input (B, T, 384), before and after its first layer norm."""
        tokens = self.vit.blocks[:-1](self._embed_patches(images, position_embeddings))
        return tokens, self._get_last_block().norm1(tokens)

    def run_from_last_attention(self, tokens: Tensor, normalized_tokens: Tensor) -> Tensor:
        """Return the final tokens (B, T, 384) for the results of `run_until_last_attention`."""
        block = self._get_last_block()
        tokens = tokens + block.ls1(block.attn(normalized_tokens))
        return self.vit.norm(tokens + block.ls2(block.mlp(block.norm2(tokens))))

    def _get_last_block(self) -> Block:
        block = self.vit.blocks[-1]
        assert isinstance(block, Block)
        return block

    def _embed_patches(self, images: Tensor, position_embeddings: Tensor) -> Tensor:
        """Return the input tokens (B, T, 384) of the first block, for `forward`'s arguments."""
        patches = self.vit.patch_embed.proj(self.normalize_images(images))
        assert self.vit.cls_token is not None
        class_token = self.vit.cls_token.expand(len(images), -1, -1)
        return torch.cat([class_token, patches.flatten(2).transpose(1, 2)], 1) + position_embeddings


class Dinov2Backbone(Backbone):
    FEATURE_SPEC = FeatureSpec(
        channels=(2 * EMBED_DIM,),
        strides=(PATCH_SIZE,),
        grid_stride=PATCH_SIZE,
        embedding_channels=EMBED_DIM,
    )

    def __init__(self, state_dict: dict[str, Tensor]) -> None:
        super().__init__()
        self.width = state_dict["embeddings.cls_token"].shape[-1]
        with torch.device("meta"):
            vit = timm.create_model(_TIMM_MODELS_BY_WIDTH[self.width], num_classes=0)
        assert isinstance(vit, VisionTransformer)
        vit.load_state_dict(_convert_to_timm_state_dict(state_dict), assign=True)
        # The inference engine may replace this with a compiled network.
        self.encoder: nn.Module = Dinov2Encoder(vit, self.normalize_images)
        # Without the copy, this tensor would keep the whole weights file in memory.
        embeddings = state_dict["embeddings.position_embeddings"].clone()
        # Resampling costs as much as a block, and all images from one camera have the same size.
        self._resample_position_embeddings = lru_cache(24)(
            lambda device, *grid_size: resample_abs_pos_embed(embeddings, [*grid_size]).to(device)
        )
        self.requires_grad_(False).eval()

    def run_frozen_layers(self, images: Tensor) -> FeatureMaps:
        """Return one feature map (B, 768, h, w) for uint8 `images` (B, 3, H, W)."""
        (tokens,) = self.encoder(images, self.get_position_embeddings(images))
        return [to_feature_map(tokens[:, 1:], images)]

    def encode_crops(self, crops: Tensor, with_patch_tokens: bool) -> Tensor:
        """Return the last block's tokens for uint8 `crops` (B, 3, H, W).

        The result is (B, T, 384) if `with_patch_tokens`, otherwise the class tokens (B, 1, 384).
        """
        (tokens,) = self.encoder(crops, self.get_position_embeddings(crops))
        return tokens[:, : None if with_patch_tokens else 1, self.width :]

    def get_position_embeddings(self, images: Tensor) -> Tensor:
        """Return the position embeddings (B, T, 384), resampled for `images` (B, 3, H, W)."""
        return self._resample_position_embeddings(
            images.device, images.shape[2] // PATCH_SIZE, images.shape[3] // PATCH_SIZE
        ).expand(len(images), -1, -1)


def to_feature_map(patch_tokens: Tensor, images: Tensor) -> Tensor:
    """Reshape the `patch_tokens` (B, h * w, C) of `images` (B, 3, H, W) to (B, C, h, w)."""
    return patch_tokens.mT.unflatten(2, (images.shape[2] // PATCH_SIZE, -1))


def _convert_to_timm_state_dict(source: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the keys of `source`, a transformers checkpoint, and fuse its Q, K and V layers."""
    state_dict = {}
    for key, tensor in source.items():
        if re.search(r"\.(key|value)\.|mask_token", key):
            continue
        if ".query." in key:
            tensor = torch.cat(
                [source[key.replace("query", name)] for name in ("query", "key", "value")]
            )
        state_dict[re.sub("|".join(_TIMM_NAMES), lambda match: _TIMM_NAMES[match[0]], key)] = tensor
    return state_dict
