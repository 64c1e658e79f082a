"""The ordinary differential equations of a set of learners, the nodes, compiled once for all rules.

Each node moves with the drift, dx/dt = u(x, m), and the logarithm of its Jacobian grows by div u.
Nodes are stepped in coordinates z, a chart, in which an error of z is a relative error of the
strategy.

All unknowns lie in one vector. Each group has a block `[action, node]` of coordinates, with the
log-Jacobians in a last row. The groups' mean strategies come after the blocks. They are functions
of the nodes, but are integrated too, so that the stepper's interpolant gives them at every time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fpgame.common import Bools, Floats, Ints
from fpgame.compiled import inlined, outlined, subroutine
from fpgame.model.case import Case
from fpgame.model.encounter import Encounter
from fpgame.model.group import Group
from fpgame.model.rule import Field, drift, drift_slope
from fpgame.numerics.exponential import LEAST_LOG, exp

LOG_OF_ZERO = -1e300
"""It is finite, so that differences of it are, and so low that no step can raise it."""


@dataclass(frozen=True, eq=False)
class LogChart:
    """For a choice that sees only ratios of states: z = log(x/unit + shift).

    A losing state keeps its digits however small it gets, so it comes back at the right time. A
    state that an inflow lifts off zero has a `shift`, since its logarithm would start at −∞.
    """

    unit: float
    shift: Floats
    beta: ClassVar[float] = 0.0
    is_linear: ClassVar[bool] = False

    def coordinates(self, states: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.maximum(np.log(states / self.unit + self.shift), LOG_OF_ZERO))

    def states(self, coordinates: Floats) -> Floats:
        if np.any(coordinates < LEAST_LOG / 2):
            # Where all states of a learner fade, they are scaled up to keep their ratios.
            lift = np.maximum(LEAST_LOG / 2 - coordinates.max(axis=-1, keepdims=True), 0)
            coordinates = coordinates + lift
        return np.asarray(self.unit * np.maximum(np.exp(coordinates) - self.shift, 0))

    def is_lost(self, coordinates: Floats) -> Bools:
        """Whether a state is below round-off, e⁻³⁵, beside the learner's largest."""
        return np.asarray(coordinates < coordinates.max(axis=-1, keepdims=True) - 35)


@dataclass(frozen=True, eq=False)
class LinearChart:
    """For a choice that sees only differences of states: z = x/unit, and λ ∝ exp(beta · z)."""

    unit: float
    beta: float
    shift: ClassVar[float] = 0.0
    is_linear: ClassVar[bool] = True

    def coordinates(self, states: Floats) -> Floats:
        return states / self.unit

    def states(self, coordinates: Floats) -> Floats:
        return coordinates * self.unit

    def is_lost(self, coordinates: Floats) -> Bools:
        return np.zeros(coordinates.shape, dtype=bool)


AnyChart: TypeAlias = LogChart | LinearChart


def chart_for(case: Case, group: Group, states: Floats, *, backward: bool = False) -> AnyChart:
    """The chart for learners of `group` at `states[node, action]`."""
    choice = group.rule.choice
    lengths = choice.length(states)
    if choice.beta is not None:
        unit = min(lengths[0], np.abs(group.initial.bounds).max() or np.inf)
        return LinearChart(unit, unit * choice.beta)
    terms = group.rule.unchosen
    payoff = largest_payoff(case, group)
    inflow = terms.constant + (abs(terms.payoff) + abs(terms.foregone)) * payoff
    decay = terms.decay + abs(terms.decay_per_payoff) * payoff
    # The shift is where a state that is never chosen comes to rest. Traced backward, a lifted state
    # may cross its axis, so it then gets all the room that there is.
    shift = inflow / decay if decay > 0 and not backward else np.where(inflow > 0, np.inf, 0)
    return LogChart(lengths.max(), np.minimum(shift, lengths.min()) / lengths.max())


def largest_payoff(case: Case, group: Group) -> float:
    """The greatest size of any payoff that `group` meets."""
    return max(float(np.abs(encounter.tables[group.side]).max()) for encounter in case.encounters)


class GroupNodes(NamedTuple):
    """What stays fixed about the nodes of one group. `share` is the group's, of its side."""

    group: Group
    chart: AnyChart
    weights: Floats
    share: float = 0.0


class Piecewise(NamedTuple):
    """Polynomials `powers[step, rising power, ...]` in the fraction of a step that has passed."""

    knots: Floats
    """The times at which the steps begin and end."""
    powers: Floats

    @property
    def at_knots(self) -> Floats:
        return np.concatenate([self.powers[:, 0], self.powers[-1:].sum(axis=1)])


class NodeSystem(NamedTuple):
    """All that the kernels need to know, as plain arrays. Actions are padded with zeros."""

    blocks: NDArray[Any]
    """A record of `_BLOCK` for each group."""
    terms: Floats
    """`[group, action]`: the three arrays of a `Field` at zero payoff, then their slopes."""
    shifts: Floats
    weights: Floats
    """Of all nodes. Empty if nobody needs their means."""
    tables: Floats
    counts: Ints
    orderings: Floats
    """These three are the `Encounter`'s. The last two are empty for two players."""
    play: Piecewise
    """Each side's mean strategy. If it is empty, the nodes make that mean."""
    scratch: Floats
    means: Floats
    """`[group, action]`, where `rates` was last called."""
    sides: Floats
    """Room for `[mean strategy or payoffs, side, action]`."""


_BLOCK = np.dtype(
    [(name, np.int64) for name in ("first", "first_weight", "actions", "nodes", "side", "linear")]
    + [(name, float) for name in ("share", "beta", "decay", "spill", "spill_decay")]
)


def build_system(
    groups: Sequence[GroupNodes], encounter: Encounter, play: Piecewise | None = None
) -> NodeSystem:
    """The equations of these nodes, which meet each other unless a `play` is given."""
    width = max(len(table) for table in encounter.tables)
    blocks = np.zeros(len(groups), _BLOCK)
    terms = np.zeros((len(groups), width, 6))
    shifts = np.zeros((len(groups), width))
    first = first_weight = 0
    for index, (group, chart, weights, share) in enumerate(groups):
        actions = group.action_count
        # A field is affine in the payoffs, so an imaginary one parts its slopes from the rest.
        field = group.rule.field(np.full(actions, 1j))
        arrays = [field.inflow / chart.unit, field.chosen_inflow / chart.unit, field.chosen_decay]
        terms[index, :actions] = np.vstack([np.real(arrays), np.imag(arrays)]).T
        shifts[index, :actions] = chart.shift
        layout = first, first_weight, actions, len(weights), group.side, chart.is_linear
        numbers = share, chart.beta, field.decay, field.spill / chart.unit, field.spill_decay
        blocks[index] = layout + numbers
        first += (actions + 1) * len(weights)
        first_weight += len(weights)

    outcomes = max(table.shape[1] for table in encounter.tables)
    tables = np.zeros((len(encounter.tables), width, outcomes))
    for padded, table in zip(tables, encounter.tables, strict=True):
        padded[: len(table), : table.shape[1]] = table
    if encounter.counts is None:
        counts = np.zeros((0, width), dtype=np.int64)
        orderings = np.zeros(0)
    else:
        counts = np.array(encounter.counts, dtype=np.int64, order="C")
        orderings = encounter.laws([np.ones(width)] * len(encounter.sides))[0]

    all_weights = np.concatenate([nodes.weights for nodes in groups])
    return NodeSystem(
        blocks,
        terms,
        shifts,
        all_weights if all_weights.any() else np.zeros(0),
        tables,
        counts,
        orderings,
        Piecewise(np.zeros(0), np.zeros((0, 0, 0, 0))) if play is None else play,
        scratch=np.zeros((2, first)),
        means=np.zeros(shifts.shape),
        sides=np.zeros((2, len(tables), width)),
    )


# In the kernels the nodes run in the innermost loop, which then vectorises. Their arrays are
# `[action, node]` with a spare last row, for sums over the actions.

_drift = subroutine(drift)
_drift_slope = subroutine(drift_slope)


@outlined
def rates(system: NodeSystem, time: float, unknowns: Floats, out: Floats) -> None:
    """Set `out` to the rates of change of the `unknowns`, and `system.means` to the true means."""
    means = system.means
    play = system.sides[0]
    payoffs = system.sides[1]

    clear(play)
    for index, block in enumerate(system.blocks):
        z = _rows(unknowns, block)
        x = _rows(system.scratch[0], block)
        played = _rows(system.scratch[1], block)
        if block.linear:
            _logit_odds(z, block.beta, x, played)
        else:
            _proportional_odds(z, system.shifts[index], x, played)
        _normalise(played, _weights(system.weights, block), means[index])
        for k in range(block.actions):
            play[block.side, k] += block.share * means[index, k]
    if len(system.play.knots) > 0:
        _look_up(system.play, time, play)

    _expected_payoffs(system.tables, system.counts, system.orderings, play, payoffs)

    for index, block in enumerate(system.blocks):
        x = _rows(system.scratch[0], block)
        played = _rows(system.scratch[1], block)
        terms = system.terms[index]
        _move(block, terms, system.shifts[index], payoffs[block.side], x, played, _rows(out, block))
        first = len(out) - means.size + index * means.shape[1]
        _move_mean(_weights(system.weights, block), x, played, out[first : first + means.shape[1]])


@outlined
def clear(table: Floats) -> None:
    """numba takes far longer to compile `table[:] = 0`."""
    for row in range(len(table)):
        for column in range(table.shape[1]):
            table[row, column] = 0.0


@inlined
def _rows(vector: Floats, block: Any) -> Floats:
    rows = block.actions + 1
    return vector[block.first : block.first + rows * block.nodes].reshape(rows, block.nodes)


@inlined
def _weights(weights: Floats, block: Any) -> Floats:
    return weights[block.first_weight : block.first_weight + block.nodes]


@outlined
def _proportional_odds(z: Floats, shifts: Floats, x: Floats, odds: Floats) -> None:
    """Fill in the shifted states `x`, and `odds` that are proportional to λ."""
    top = odds[-1]
    _largest(z, top)
    for k in range(len(z) - 1):
        shift = shifts[k]
        for node in range(len(top)):
            lift = max(LEAST_LOG / 2 - top[node], 0.0)  # If all fade, their ratios still count.
            x[k, node] = exp(z[k, node] + lift)
        for node in range(len(top)):
            odds[k, node] = x[k, node] - shift


@outlined
def _logit_odds(z: Floats, beta: float, x: Floats, odds: Floats) -> None:
    top = x[-1]
    _largest(z, top)
    for k in range(len(z) - 1):
        for node in range(len(top)):
            x[k, node] = z[k, node]
        for node in range(len(top)):
            # Products of smaller odds would be subnormal numbers, which are very slow.
            odds[k, node] = exp(max(beta * (z[k, node] - top[node]), LEAST_LOG / 2))


@outlined
def _largest(z: Floats, top: Floats) -> None:
    for node in range(len(top)):
        top[node] = z[0, node]
    for k in range(1, len(z) - 1):
        for node in range(len(top)):
            top[node] = max(top[node], z[k, node])


@outlined
def _sum_into_last_row(rows: Floats) -> None:
    last = len(rows) - 1
    for node in range(rows.shape[1]):
        rows[last, node] = rows[0, node]
    for k in range(1, last):
        for node in range(rows.shape[1]):
            rows[last, node] += rows[k, node]


@outlined
def _normalise(odds: Floats, weights: Floats, mean: Floats) -> None:
    """Turn odds into strategies, and average those. The last row gets 1 / the sum of the odds."""
    last = len(odds) - 1
    _sum_into_last_row(odds)
    for node in range(odds.shape[1]):
        odds[last, node] = 1 / odds[last, node]
    for k in range(last):
        for node in range(odds.shape[1]):
            odds[k, node] *= odds[last, node]
        total = 0.0
        for node in range(len(weights)):
            total += weights[node] * odds[k, node]
        mean[k] = total


@outlined
def _look_up(given: Piecewise, time: float, play: Floats) -> None:
    knots, powers = given
    step = step_at(knots, time)
    within = (time - knots[step]) / (knots[step + 1] - knots[step])
    for side in range(len(play)):
        for k in range(play.shape[1]):
            play[side, k] = polynomial(powers[step, :, side, k], within)


@outlined
def step_at(knots: Floats, time: float) -> int:
    """The step that holds `time`, by bisection."""
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if knots[middle] < time:
            low = middle
        else:
            high = middle
    return low


@subroutine
def polynomial(rising_powers: Floats, at: float) -> float:
    value = 0.0
    for power in range(len(rising_powers) - 1, -1, -1):
        value = value * at + rising_powers[power]
    return value


@outlined
def _expected_payoffs(
    tables: Floats, counts: Ints, orderings: Floats, play: Floats, payoffs: Floats
) -> None:
    """What `Encounter.payoffs` gives, for each side."""
    clear(payoffs)
    for side in range(len(tables)):
        for outcome in range(tables.shape[2]):
            if len(counts) > 0:
                chance = orderings[outcome]
                for k in range(counts.shape[1]):
                    chance *= play[0, k] ** counts[outcome, k]
            else:
                chance = play[len(play) - 1 - side, outcome]
            for k in range(tables.shape[1]):
                payoffs[side, k] += tables[side, k, outcome] * chance


@outlined
def _move(
    block: Any,
    terms: Floats,
    shifts: Floats,
    payoffs: Floats,
    x: Floats,
    played: Floats,
    out: Floats,
) -> None:
    """Put dz/dt and div u in `out`, and leave wₖuₖ in `x`, where w is the choice's sensitivity."""
    last = block.actions
    is_linear = block.linear
    beta = block.beta
    for node in range(block.nodes):
        x[last, node] = played[0, node] * payoffs[0]
        out[last, node] = 0.0
    for k in range(1, last):
        payoff = payoffs[k]
        for node in range(block.nodes):
            x[last, node] += played[k, node] * payoff
    for k in range(last):
        payoff = payoffs[k]
        shift = shifts[k]
        # The field of this one action. Tuples stand in for its arrays, and allocate nothing.
        field = Field(
            (payoff,),  # type: ignore[arg-type]
            (terms[k, 0] + terms[k, 3] * payoff,),  # type: ignore[arg-type]
            block.decay,
            (terms[k, 1] + terms[k, 4] * payoff,),  # type: ignore[arg-type]
            (terms[k, 2] + terms[k, 5] * payoff,),  # type: ignore[arg-type]
            block.spill,
            block.spill_decay,
        )
        for node in range(block.nodes):
            shifted = x[k, node]
            state = shifted - shift
            strategy = played[k, node]
            earned = x[last, node]
            sensitivity = beta * strategy if is_linear else played[last, node]
            velocity = _drift(field, 0, state, strategy, earned)
            out[k, node] = velocity if is_linear else velocity / shifted
            out[last, node] += _drift_slope(field, 0, state, strategy, earned, sensitivity)
            x[k, node] = sensitivity * velocity


@outlined
def _move_mean(weights: Floats, pulls: Floats, played: Floats, mean_rate: Floats) -> None:
    """dm/dt, the mean of dλₖ/dt = wₖuₖ − λₖ Σ wu. The `pulls` are the wₖuₖ."""
    last = len(pulls) - 1
    _sum_into_last_row(pulls)
    for k in range(last, len(mean_rate)):
        mean_rate[k] = 0.0
    for k in range(last):
        total = 0.0
        for node in range(len(weights)):
            total += weights[node] * (pulls[k, node] - played[k, node] * pulls[last, node])
        mean_rate[k] = total
