"""The ten learning rules and the options that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from fpgame.errors import InputError, choose

SCHEDULES = ("simultaneous", "alternating", "random")
TIES = ("lowest", "random", "stay", "even")
MAX_STEPS = 10**12
MAX_POPULATION = 100_000_000


@dataclass(frozen=True)
class Rule:
    """How a rule differs from the others."""

    family: Literal["response", "imitation", "replicator"] = "response"
    smooth: bool = False  # uses β
    mixed: bool = False  # plays mixtures, not actions
    history: bool = False  # responds to the average of the past, not to the last play

    def uses(self, option: str) -> bool:
        """Whether `option` has any effect on this rule."""
        return {
            "ties": not self.smooth and self.family != "replicator",
            "window": self.history,
            "priors": self.history,
            "order": self.family == "response",
            "population": self.family == "imitation",
            "populations": self.family == "replicator",
            "time_step": self.family == "replicator",
        }.get(option, True)


RULES = {
    "best-response": Rule(),
    "mixed-best-response": Rule(mixed=True),
    "fictitious-play": Rule(history=True),
    "imitate-best": Rule("imitation"),
    "imitate-better": Rule("imitation", smooth=True),
    "replicator": Rule("replicator", mixed=True),
    "smoothed-best-response": Rule(smooth=True),
    "smoothed-fictitious-play": Rule(smooth=True, history=True),
    "dynamical-qre": Rule(smooth=True, mixed=True),
    "mixed-smoothed-fictitious-play": Rule(smooth=True, mixed=True, history=True),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `learn`. None stands for the default that is named here.

    steps: how many steps to take; the replicator runs to the time `steps * time_step`.
    schedule: "simultaneous", "alternating" (a step is a sweep) or "random" (a step is one player).
    beta: the precision β of the logit response and of `imitate-better`.
    seed: of the start, the schedule and the actions.
    start: "random", "uniform", an action's name or weights on the actions; or a list with a name
        or weights for each player.
    priors: counts of plays before the run, for all players or for each; by default the start, once.
    window: how many of a player's last plays are remembered; by default all.
    ties: "lowest" action, a "random" one, "stay" if possible, or an "even" mixture; by default
        "stay" for `mixed-best-response` and "lowest" for the others.
    order: the players, numbered from 0, as they move in an alternating sweep; by default rising.
    population: how many imitators play a symmetric game; 100 by default.
    populations: of the replicator: one per player, or 1, the default for a symmetric game.
    time_step: the replicator's time per step, which does not affect accuracy; by default 0.1
        where the game's `stake` is from 1 to 10, and a tenth of that for each further factor of 10.
    records: how many evenly spaced states to keep at most.
    tolerance: the distance from rest that counts as converged; by default 1e-3 for averages of
        the whole history, which settle only as a power of time, and otherwise 1e-9.
    """

    steps: int = 1000
    schedule: str = "simultaneous"
    beta: float = 1.0
    seed: int = 0
    start: Any = None
    priors: Any = None
    window: int | None = None
    ties: str | None = None
    order: Sequence[int] | None = None
    population: int | None = None
    populations: int | None = None
    time_step: float | None = None
    records: int = 1001
    tolerance: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "schedule", choose(self.schedule, SCHEDULES, "schedule"))
        if self.ties is not None:
            object.__setattr__(self, "ties", choose(self.ties, TIES, "tie rule"))
        for name, least, most in (
            ("steps", 1, MAX_STEPS),
            ("seed", 0, math.inf),
            ("records", 2, MAX_STEPS),
            ("window", 1, MAX_STEPS),
            ("population", 2, MAX_POPULATION),
            ("populations", 1, math.inf),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, least, most))
        for name in ("beta", "time_step", "tolerance"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, non_negative(getattr(self, name), name))
        if self.time_step == 0:
            raise InputError("must be above 0", "time_step")
        if self.start is not None and self.priors is not None:
            raise InputError("the priors take the place of the start; give only one", "priors")
        if self.order is not None and self.schedule != "alternating":
            raise InputError("only the alternating schedule has an order of movers", "order")

    def tie_rule(self, rule: Rule) -> str:
        if self.ties == "even" and not rule.mixed:
            raise InputError("only mixed-best-response can play an even mixture", "ties")
        return self.ties or ("stay" if rule.mixed else "lowest")

    def rest_tolerance(self, rule: Rule) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return 1e-3 if rule.history and self.window is None else 1e-9

    def is_deterministic(self, rule: Rule) -> bool:
        """Whether the state fixes the next state, so that a repeat proves a cycle."""
        draws = (rule.smooth and not rule.mixed) or self.ties == "random"
        return self.schedule != "random" and not draws


def whole_number(value: Any, name: str, least: int, most: float) -> int:
    """`value` as an int, if it is a whole number in the range."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not (whole and least <= int(value) <= most):
        limit = f" to {most:,}" if math.isfinite(most) else " up"
        raise InputError(f"must be a whole number from {least}{limit}, not {value!r}", name)
    return int(value)


def non_negative(value: object, name: str) -> float:
    """`value` as a float, if it is a number whose product with any payoff is finite."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1e100):
        raise InputError(f"must be a number from 0 to 1e100, not {value!r}", name)
    return float(value)


def mover_order(order: Sequence[int] | None, players: int) -> list[int]:
    """The players as they move in an alternating sweep."""
    if order is None:
        return list(range(players))
    if sorted(order) != list(range(players)):
        raise InputError(f"must name each of the {players} players once", "order")
    return [int(player) for player in order]
