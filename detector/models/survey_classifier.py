"""The species classifier that is fitted to a survey, and the labeled groups that it learns from.

A descriptor is a stored embedding of size D, followed by a crop embedding of size E or by zeros.
There are K species.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from detector.config.model import CROP_EMBEDDING_SIZE
from detector.config.survey import SURVEY_CONFIG
from detector.layers.similarity import COSINE_LOGIT_SCALE
from detector.models.species_classifier import ResizableBufferModule, SpeciesClassifier
from detector.models.survey_head import SurveyHead


@dataclass(frozen=True)
class Answers:
    """The A groups of labeled bursts. A label applies to the burst and is repeated per group."""

    descriptors: Tensor  # (A, D + E)
    burst_ids: Tensor  # (A,)
    labels: Tensor  # (A, K): 1 if the burst has the species, -1 if it has not, 0 if unknown

    def __getitem__(self, index: Tensor | slice) -> Answers:
        return Answers(self.descriptors[index], self.burst_ids[index], self.labels[index])

    @staticmethod
    def concatenate(*parts: Answers) -> Answers:
        """Join `parts`, renumbering their bursts so that no two parts share one."""
        burst_ids, offset = [], 0
        for part in parts:
            burst_ids.append(part.burst_ids.unique(return_inverse=True)[1] + offset)
            offset += len(part.burst_ids)
        return Answers(
            torch.cat([part.descriptors.half() for part in parts]),
            torch.cat(burst_ids),
            torch.cat([part.labels.to(torch.int8) for part in parts]),
        )


class AnswerStore(ResizableBufferModule):
    """`Answers` as buffers, so that they are saved with the model."""

    RESIZABLE_BUFFERS = ("descriptors", "burst_ids", "labels")

    def __init__(self, descriptor_size: int, species_count: int) -> None:
        super().__init__()
        self.descriptors: Tensor = nn.Buffer(torch.zeros(0, descriptor_size, dtype=torch.float16))
        self.burst_ids: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.labels: Tensor = nn.Buffer(torch.zeros(0, species_count, dtype=torch.int8))

    def get_answers(self) -> Answers:
        return Answers(self.descriptors.cpu(), self.burst_ids.cpu(), self.labels.cpu())

    def set_answers(self, answers: Answers) -> None:
        # Renumbering keeps the caller's ids out of the model's digest.
        answers = Answers.concatenate(answers)
        self.descriptors, self.burst_ids = answers.descriptors, answers.burst_ids
        self.labels = answers.labels


class SurveyClassifier(nn.Module):
    """Has one head for descriptors with a crop embedding, and one for stored embeddings alone.

    For a species that it cannot classify, the crop head falls back to the stored head, and that to
    the model's `SpeciesClassifier`.
    """

    def __init__(self, embedding_size: int, species_count: int, uses_prototypes: bool) -> None:
        super().__init__()
        self.embedding_size = embedding_size
        descriptor_size = embedding_size + CROP_EMBEDDING_SIZE
        # In both stores, a positive label is only on the group that shows the species.
        self.examples = AnswerStore(descriptor_size, species_count)
        self.answers = AnswerStore(descriptor_size, species_count)
        self.crop_head = SurveyHead(descriptor_size, species_count, uses_prototypes)
        self.stored_head = SurveyHead(embedding_size, species_count, uses_prototypes)
        self.sample_count: Tensor = nn.Buffer(torch.zeros((), dtype=torch.long))

    @property
    def sample_size(self) -> int:
        """The number of survey groups that the latest fit was given."""
        return int(self.sample_count)

    @property
    def is_active(self) -> bool:
        """Whether the survey is large enough, or has the answers, to change any prediction."""
        has_answers = self.stored_head.is_fitted and len(self.answers.labels) > 0
        return has_answers or self.sample_size >= SURVEY_CONFIG.min_sample_size

    def get_input_mask(self, head: SurveyHead, descriptors: Tensor) -> Tensor:
        """Return a mask (M,) of the `descriptors` (M, D + E) that `head` can take."""
        has_crop_mask = descriptors[:, self.embedding_size :].abs().amax(dim=1) > 0
        return has_crop_mask | (head is self.stored_head)

    def compute_fallback_logits(self, descriptors: Tensor, fallback: SpeciesClassifier) -> Tensor:
        """Return the logits (M, K) of `fallback`, shifted to put its threshold on the survey's."""
        thresholds = torch.tensor(
            [fallback.config.species_score_threshold, SURVEY_CONFIG.probability_threshold]
        )
        logits = fallback.predict_logits(descriptors[:, : self.embedding_size])
        return logits + thresholds.logit().diff()

    def compute_stored_logits(self, descriptors: Tensor, fallback: SpeciesClassifier) -> Tensor:
        """Return logits (M, K) from the stored embeddings in `descriptors` (M, D + E) alone."""
        logits: Tensor = self.stored_head(
            descriptors[:, : self.embedding_size],
            partial(self.compute_fallback_logits, descriptors, fallback),
        )
        return logits

    def forward(self, descriptors: Tensor, fallback: SpeciesClassifier) -> Tensor:
        """Return each species' logit (M, K) against an unknown one, for `descriptors`."""
        logits = torch.zeros(len(descriptors), self.examples.labels.shape[1])
        crop_mask = self.get_input_mask(self.crop_head, descriptors)
        if crop_mask.any():
            rows = descriptors if crop_mask.all() else descriptors[crop_mask]
            logits[crop_mask] = self.crop_head(
                rows, partial(self.compute_stored_logits, rows, fallback)
            )
        if not crop_mask.all():
            rows = descriptors[~crop_mask]
            logits[~crop_mask] = self._blend_species_shares(
                self.compute_stored_logits(rows, fallback), rows, fallback
            )
        return logits

    def _blend_species_shares(
        self, logits: Tensor, descriptors: Tensor, fallback: SpeciesClassifier
    ) -> Tensor:
        """Average how `logits` (M, K) and `fallback` divide a group's odds among the species.

        The odds against an unknown species are unchanged. `fallback` whitens the variance within
        each species, and so separates similar ones better in the stored embeddings.
        """
        if logits.shape[1] == 1:
            return logits
        cosines, _ = fallback.compute_branch_similarities(
            descriptors[:, : self.embedding_size].float(), fallback.get_support_mask()
        )
        shares = ((logits + COSINE_LOGIT_SCALE * cosines) / 2).log_softmax(dim=1)
        return shares + logits.logsumexp(dim=1, keepdim=True)

    def check_shapes(self) -> None:
        """Raise ValueError if buffers that describe the same rows differ in their row counts."""
        for store in (self.examples, self.answers):
            row_counts = {name: len(buffer) for name, buffer in store.named_buffers()}
            if len(set(row_counts.values())) > 1:
                raise ValueError(f"the row counts must be equal, got {row_counts}")
        self.crop_head.check_shapes()
        self.stored_head.check_shapes()
