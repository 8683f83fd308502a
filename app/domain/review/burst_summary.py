"""A burst as the Review page lists it."""

from dataclasses import dataclass

from app.domain.records import ANIMAL, BLANK, ImageResult, Observation, ResultBox


@dataclass(frozen=True)
class BurstSummary:
    result: ImageResult  # the best frame
    box: ResultBox | None  # the best box of that frame; None if the burst has no visible box
    frame_ids: tuple[int, ...]  # empty for an unreadable file
    observations: tuple[Observation, ...]

    @property
    def observed_labels(self) -> list[str]:
        return list(dict.fromkeys(item.label for item in self.observations if item.is_present))

    @property
    def label(self) -> str:
        """The label that a confirmation states and another label replaces. It may be `BLANK`."""
        if self.box is not None and self.box.label != ANIMAL:
            return self.box.label
        return next(iter(self.observed_labels), ANIMAL if self.box else BLANK)

    @property
    def is_reviewed(self) -> bool:
        """Whether `label` is the user's."""
        if self.label == BLANK:
            return self.result.is_confirmed_blank
        return self.label in self.observed_labels or bool(self.box and self.box.is_confirmed)
