"""A run's seeded choices, each noted by name so that the run's label can list them."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    """Draw so that each order of magnitude is as likely as the next."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Choices:
    """In a `plain` run, every `option` takes its first value, which is the tool's own default."""

    def __init__(self, seed: int, plain: bool = False) -> None:
        self.rng = random.Random(seed)
        self.plain = plain
        self.settings: dict[str, object] = {"plain": plain}

    def note(self, name: str, value: T) -> T:
        self.settings[name] = value
        return value

    def one(self, name: str, values: Sequence[T]) -> T:
        return self.note(name, self.rng.choice(values))

    def option(self, name: str, values: Sequence[T]) -> T:
        return self.note(name, values[0]) if self.plain else self.one(name, values)

    def chance(self, name: str, probability: float) -> bool:
        """Never true in a plain run."""
        return self.note(name, not self.plain and self.rng.random() < probability)

    def span(self, name: str, low: float, high: float) -> float:
        return self.note(name, float(f"{log_uniform(self.rng, low, high):.3g}"))

    def count(self, name: str, low: int, high: int) -> int:
        return self.note(name, round(log_uniform(self.rng, low, high)))

    def words(self, count: int) -> list[str]:
        """Make up distinct words, to stand for passwords, paths and host names."""
        found: dict[str, None] = {}
        while len(found) < count:
            syllables = range(self.rng.randint(2, 5))
            found["".join(self.rng.choice("bdfgklmnprstvz") + self.rng.choice("aeiou") for _ in syllables)] = None
        return list(found)
