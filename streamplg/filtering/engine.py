"""A model in the form that compiled code runs."""

from dataclasses import dataclass

from streamplg.kernels.drivers import HELD, Arithmetic
from streamplg.records import Array


@dataclass(frozen=True)
class Engine:
    """A kind's arithmetic with one model's arrays; `kernels.drivers` states their contract.

    Filters and the node run engines, and so never ask which kind of model they have.
    """

    arithmetic: Arithmetic
    params: Array
    start: Array  # the state of a new stream
    p: int
    l: int
    commands: bool = False  # whether each update leaves the next action in the state's header
    # A mixture's parts, and where its state holds their recent squared errors: a row of p for
    # each learner, then one for the mixture and one for repeating the last value.
    learners: tuple[str, ...] = ()
    losses: int = 0

    @property
    def operating_action(self) -> Array:
        """The action that holds until one is reported."""
        return self.start[HELD : HELD + self.l]
