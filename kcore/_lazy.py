"""The two ways in which kcore remembers a result: on the object that it belongs to, or in a cache of bounded size."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Like functools.cached_property, without the lock that Python 3.11 gives it.

    That lock is shared by all instances, so a process forked while another thread holds it would hang on it.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Cache(dict[Hashable, T]):
    """A dict that forgets its oldest entries. Threads may share it: at worst, a value is computed twice."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def keep(self, key: Hashable, value: T) -> T:
        self.pop(key, None)
        self[key] = value
        for oldest in list(self)[: -self.capacity]:
            self.pop(oldest, None)
        return value
