"""The two sides of a comparison."""

from enum import IntEnum


class Side(IntEnum):
    """A side of a comparison. Its value is its index in every pair of train's and test's values."""

    TRAIN = 0
    TEST = 1

    @property
    def label(self) -> str:
        """The name that settings, messages and result tables use: `train` or `test`."""
        return self.name.lower()

    @property
    def opposite(self) -> Side:
        """The other side."""
        return Side.TEST if self is Side.TRAIN else Side.TRAIN
