"""A list whose items are made when they are asked for, since there may be millions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class LazyList(Sequence[T]):
    """Item i is `make(i)`."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._places, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, at: Any) -> Any:
        places = self._places[at]
        return list(map(self._make, places)) if isinstance(places, range) else self._make(places)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._places)
