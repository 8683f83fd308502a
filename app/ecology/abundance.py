"""Event counts against effort: the relative abundance index and naive occupancy."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Abundance:
    """The event counts of `label` at `station`, or at all stations if `station` is None."""

    label: str
    station: str | None
    event_count: int
    confirmed_count: int
    max_group_size: int
    outside_effort_count: int  # events at a time that `trap_nights` does not cover
    trap_nights: float
    is_estimate: bool
    untimed_count: int  # images that show `label`, but are undated or in a clock jump
    has_gaps: bool  # part of the effort is left out, since files are missing

    @property
    def is_unknown(self) -> bool:
        """Whether `event_count` is 0 although no absence is established."""
        return not self.event_count and (self.untimed_count > 0 or not self.trap_nights)

    @property
    def relative_abundance_index(self) -> float | None:
        """Events within the effort per 100 trap nights (RAI), or None with too little effort."""
        # An effort estimated from a single burst would otherwise give an RAI in the millions.
        has_effort = self.trap_nights >= (1 if self.is_estimate or self.has_gaps else 1e-9)
        if self.is_unknown or not has_effort:
            return None
        return 100 * (self.event_count - self.outside_effort_count) / self.trap_nights


@dataclass(frozen=True)
class Occupancy:
    occupied_count: int  # stations with an event
    surveyed_count: int  # stations with an event or an established absence

    @property
    def fraction(self) -> float | None:
        return self.occupied_count / self.surveyed_count if self.surveyed_count else None


def compute_naive_occupancy(station_abundances: Sequence[Abundance]) -> Occupancy:
    """Count the stations of one label. A station whose count is NA is in neither number."""
    return Occupancy(
        sum(abundance.event_count > 0 for abundance in station_abundances),
        sum(not abundance.is_unknown for abundance in station_abundances),
    )
