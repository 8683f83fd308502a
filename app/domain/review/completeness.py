"""How many visits of a species are confirmed, unverified and probably unfound."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UnfoundEstimate:
    """The median and the 90% interval of the number of visits that lack the species' name."""

    median: int
    lower: int
    upper: int


@dataclass(frozen=True)
class Completeness:
    """A visit is an independent event, or a burst that has no reliable time."""

    species: str
    confirmed_count: int
    unverified_count: int
    unfound: UnfoundEstimate | None  # None if no model knows the species
