from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def groups_of_size(items: Iterable[Item], size_of: Callable[[Item], int], size: int) -> Iterator[list[Item]]:
    """Consecutive groups, each closed by the item that brings it to `size`."""
    group: list[Item] = []
    filled = 0
    for item in items:
        group.append(item)
        filled += size_of(item)
        if filled >= size:
            yield group
            group, filled = [], 0
    if group:
        yield group
