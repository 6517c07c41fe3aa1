"""What a figure must reach, and what it aims for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    must: float | None = None
    aim: float | None = None
    higher_is_better: bool = True

    def verdict(self, value):
        if value is None or (self.must is None and self.aim is None):
            return ""
        if self._reaches(value, self.aim):
            return "yes, aim too" if self.must is not None else "yes"
        if self.must is None:
            return "short of aim"
        return "yes" if self._reaches(value, self.must) else "**no**"

    def _reaches(self, value, bound):
        return bound is not None and (value >= bound if self.higher_is_better else value <= bound)


NO_TARGET = Target()


def at_least(must=None, *, aim=None):
    return Target(must, aim, higher_is_better=True)


def at_most(must=None, *, aim=None):
    return Target(must, aim, higher_is_better=False)
