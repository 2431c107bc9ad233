"""How many slots a stack has when each new size costs a new CUDA graph."""

_STEPS_WORTH_A_GRAPH = 2**15  # of one slot: about half a second, by the bytes that a DGP-VAE's step moves


class GraphSize:
    """It grows at once, with some room. It shrinks only once its spare slots have cost about as much as a graph."""

    def __init__(self) -> None:
        self._spare_steps = 0

    def best(self, slots: int, members: int) -> int:
        """For a stack that now has so many slots."""
        return slots if members <= slots and self._spare_steps < _STEPS_WORTH_A_GRAPH else _with_room(members)

    def count(self, slots: int, members: int, steps: int) -> None:
        spare = slots - _with_room(members)
        has_just_shrunk = self._spare_steps >= _STEPS_WORTH_A_GRAPH
        self._spare_steps = self._spare_steps + spare * steps if spare > 0 and not has_just_shrunk else 0


def power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _with_room(members: int) -> int:
    """Rounded up by at most a quarter: ..., 8, 10, 12, 14, 16, 20, ..."""
    return members + -members % max(1, power_of_two_from(members) // 8)
