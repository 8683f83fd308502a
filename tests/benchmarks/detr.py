"""A baseline built from public models: DETR's animal boxes, classified by DINOv2 prototypes."""

from functools import cache

import torch
from torch.nn import functional
from torchvision.ops import box_convert, clip_boxes_to_image
from torchvision.transforms.v2.functional import resize
from transformers import DetrForObjectDetection

from detector.evaluation import ScoredBox
from detector.inference.engine import load_dinov2
from detector.layers.boxes import crop_to_window, expand_boxes, rescale_boxes
from tests.benchmarks.scoring import read_gt_boxes
from tests.benchmarks.voc_protocol import load_image_tensor

COCO_ANIMAL_CLASSES = slice(16, 26)
INPUT_SHORT_SIDE = 600
CROP_SIZE = 224
MAX_BOXES = 20
MIN_SCORE = 0.05
LOGIT_SCALE = 20


class DetrBaseline:
    def __init__(self, runtime):
        self.runtime = runtime
        self.network = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
        self.backbone = load_dinov2(runtime.to_fp32())
        self.detect_animals = cache(self._detect_animals)
        self.embed_support = cache(self._embed_support)

    def compute_top_scores(self, directory):
        """Map the name of each file in `directory` to its highest animal score."""

        def compute_top_score(path):
            _, scores, _ = self.detect_animals(path, with_embeddings=False)
            return path.name, float(scores[0])

        return dict(self.runtime.map_in_parallel(compute_top_score, sorted(directory.iterdir())))

    def predict_boxes(self, shots_path, pool_directory, paths):
        """Return `ScoredBox`es for `paths`, classified by the prototypes of `shots_path`."""
        support_boxes = read_gt_boxes(shots_path)
        names = sorted({box.class_name for box in support_boxes})
        supports = {name: [] for name in names}
        for box in support_boxes:
            embedding = self.embed_support(pool_directory / box.image_id, tuple(box.xywh))
            supports[box.class_name].append(embedding)
        prototypes = functional.normalize(torch.stack([sum(supports[name]) for name in names]))
        predictions = []
        results = self.runtime.map_in_parallel(self.detect_animals, paths)
        for path, (boxes, scores, embeddings) in zip(paths, results, strict=True):
            logits = LOGIT_SCALE * embeddings @ prototypes.T
            probabilities, species = logits.softmax(dim=1).max(dim=1)
            xywh = box_convert(boxes, "xyxy", "xywh")
            for index, box, score in zip(species, xywh, scores * probabilities, strict=True):
                predictions.append(ScoredBox(path.name, names[index], box.tolist(), float(score)))
        return predictions

    @torch.no_grad()
    def _detect_animals(self, path, with_embeddings=True):
        image = load_image_tensor(path)
        pixels = self.backbone.normalize_images(resize(image, [INPUT_SHORT_SIDE], max_size=1000))
        output = self.network(pixels[None])
        animal_scores = output.logits[0].softmax(dim=1)[:, COCO_ANIMAL_CLASSES].sum(dim=1)
        scores, top_indices = animal_scores.topk(MAX_BOXES)
        box_count = max(int((scores >= MIN_SCORE).sum()), 1)
        corners = box_convert(output.pred_boxes[0, top_indices[:box_count]], "cxcywh", "xyxy")
        boxes = rescale_boxes(corners, (1, 1), image.shape)
        embeddings = self._embed_boxes(image, boxes) if with_embeddings else None
        return boxes, scores[:box_count], embeddings

    def _embed_support(self, path, xywh):
        box = box_convert(torch.tensor([xywh]).float(), "xywh", "xyxy")
        return self._embed_boxes(load_image_tensor(path), box)[0]

    def _embed_boxes(self, image, boxes):
        """Return the unit class tokens (N, D) of the xyxy `boxes` (N, 4) in `image` (3, H, W)."""
        windows = clip_boxes_to_image(expand_boxes(boxes, 0.05, 1), image.shape[1:]).round().long()
        crops = [resize(crop_to_window(image, window), [CROP_SIZE] * 2) for window in windows]
        tokens = self.backbone.encode_crops(torch.stack(crops), with_patch_tokens=False)
        return functional.normalize(tokens[:, 0])
