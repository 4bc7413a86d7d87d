"""The work budget that every search runs under."""


class Undecided(Exception):
    """A search ran out of budget, or met arithmetic that it cannot settle."""


class Budget:
    __slots__ = ("left",)

    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise Undecided
