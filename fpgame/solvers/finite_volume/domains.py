"""Putting each group's start on its grid, and stopping a run whose mass meets a wall."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from fpgame.common import Floats, Ints
from fpgame.errors import InputError, RunError
from fpgame.geometry.mesh import Mesh
from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.model.initial import InitialDensity
from fpgame.model.settings import GRID_KEYS
from fpgame.solvers.accuracy import Inaccurate
from fpgame.solvers.finite_volume.densities import CellDensity, StockSchemeDensity, TensorDensity
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.flux import COURANT, STOCK_TERMS
from fpgame.solvers.finite_volume.frames import FITTED_REACH, AffineFrame, BoxFrame, Frame
from fpgame.solvers.finite_volume.grid import (
    Grid,
    box_placement,
    masses_on_box,
    masses_on_mesh,
    placed,
    unit_edges,
    unit_grid,
)
from fpgame.solvers.finite_volume.stepping import Rests, TimeStepper, other_method

Cells = Mapping[str, int]
"""The cells along each axis of each group's grid."""

PROPORTIONAL_CELLS = {2: (64, 128, 256), 3: (32, 64), 4: (24, 36), 5: (16, 22), 6: (14,)}
LOGIT_CELLS = {2: (72, 144, 288), 3: (36, 72), 4: (32, 48), 5: (20, 26), 6: (14,)}
DIFFUSING_CELLS = {2: (64, 96, 128), 3: (32, 48)}
"""The default grids, by the number of actions. Logit strategies are more curved, and need more
cells. With diffusion the cost grows as the fourth or fifth power, so the grids are closer."""

MAX_CELLS_WITH_TABLES, MAX_ARRAY_CELLS = 2**22, 2**25
"""With tables of faces or of diffusion, and without."""
MAX_KEPT_MASSES = 250_000_000
MAX_GRID_STEPS = 10**8
"""Past these a run would need over 8 GB or 2 GB for its cells, 2 GB for its snapshots, or days."""

ABSORBED_MASS = 1e-3
"""With diffusion, the mass allowed in the cells along an axis that nothing lifts a state off."""
PILED_MASS = 0.2
"""The same along any axis: beyond it the density there is a spike that no cell resolves."""


def is_default_grid(case: Case) -> bool:
    """Whether the cells are ours to refine. A grid that the user has set is taken as it is."""
    solver = case.solver
    return solver.cells is None and solver.scheme == "muscl" and not solver.is_fixed


def cell_levels(case: Case, group: Group) -> tuple[int, ...]:
    """The cells along each axis of the grids that the group may be given, coarsest first."""
    solver = case.solver
    if solver.cells is not None:
        return (solver.cells,)
    if solver.diffusion:
        levels = DIFFUSING_CELLS[group.action_count]
    elif group.rule.choice.beta and not solver.is_fixed:
        levels = LOGIT_CELLS[group.action_count]
    else:
        levels = PROPORTIONAL_CELLS[group.action_count]
    return levels if is_default_grid(case) else levels[:1]


def first_cells(case: Case) -> Cells:
    """Those that the case asks for, or else the coarsest default."""
    return {name: cell_levels(case, group)[0] for name, group in case.groups.items()}


def cell_count(case: Case, cells: Cells) -> int:
    """Of all groups together."""
    if case.solver.mesh is not None:
        return len(case.groups) * case.solver.mesh.cell_count
    return sum(cells[name] ** group.action_count for name, group in case.groups.items())


def check_size(case: Case, cells: Cells, *, needs_faces: bool = True) -> None:
    """Refuse a run past the limits before anything is built."""
    count, solver = cell_count(case, cells), case.solver
    has_tables = needs_faces or solver.diffusion or solver.scheme != "muscl"
    limit = MAX_CELLS_WITH_TABLES if has_tables or solver.mesh is not None else MAX_ARRAY_CELLS
    if count > limit:
        key = "solver.cells" if solver.mesh is None else "solver.mesh"
        raise InputError(f"makes {count:,} cells; the limit is {limit:,}, so give fewer", key)
    if count * len(case.times) > MAX_KEPT_MASSES:
        most = MAX_KEPT_MASSES // count
        raise InputError(f"at most {most:,} can be kept of {count:,} cells", "time.snapshots")
    if case.time.end > MAX_GRID_STEPS * (case.solver.time_step or np.inf):
        raise InputError(f"needs more than {MAX_GRID_STEPS:,} steps; raise it", "solver.time_step")


def starting_densities(case: Case, cells: Cells) -> list[CellDensity]:
    """Each group's start, on the grid and under the scheme that the case asks for."""
    if case.solver.is_fixed:
        densities = fixed_densities(case, cells)
    else:
        densities = [_on_moving_grid(case, group, cells) for group in case.groups.values()]
    if case.solver.scheme in STOCK_TERMS:
        return [StockSchemeDensity(density, case.solver.scheme) for density in densities]
    return densities


def start_stepper(case: Case, cells: Cells, rests: Rests = ()) -> TimeStepper:
    """What advances those densities."""
    densities = starting_densities(case, cells)
    if case.solver.scheme != "central":
        return TimeStepper(case, densities, rests)
    from fpgame.solvers.finite_volume.central import MidpointStepper

    return MidpointStepper(case, densities, rests)


def fixed_densities(case: Case, cells: Cells) -> list[CellDensity]:
    """Each group on the case's mesh or domain or, if it has neither, on a box that holds it.

    Groups with equally many actions share that box, so that a user's terms can join them.
    """
    solver = case.solver
    if solver.mesh is not None:
        grid = Grid(solver.mesh)
        densities = [_on_mesh(group, solver.mesh, grid) for group in case.groups.values()]
    else:
        if solver.domain is None:
            own = _holding_boxes(case)
            boxes = [_hull([other for other in own if other.shape == box.shape]) for box in own]
        else:
            boxes = [np.transpose(solver.domain) for _ in case.groups]
        densities = [
            _on_fixed_box(case, group, cells, corners)
            for group, corners in zip(case.groups.values(), boxes, strict=True)
        ]
    for density in densities:
        inside = density.masses.sum()
        if inside < 1 - solver.edge_tolerance:
            raise _too_small(case, f"at t = 0 a mass of {1 - inside:.2g} lies outside")
        density.values /= inside
    return densities


def _on_moving_grid(case: Case, group: Group, cells: Cells) -> CellDensity:
    count = cells[group.name]
    grid = unit_grid(group.action_count, count)
    # A margin of whole cells puts the edges of a uniform start on faces.
    lower, upper = group.initial.bounds
    spare = np.ceil(count * (1 - FITTED_REACH) / 2)
    margin = (upper - lower) * spare / (count - 2 * spare)
    corners = np.array([lower - margin, upper + margin])

    frame: Frame
    diffusion = _diffusion(case, group, grid)
    if diffusion is None:
        largest = max(np.abs(encounter.tables[group.side]).max() for encounter in case.encounters)
        frame = AffineFrame(group, grid, box_placement(*corners), largest)
    else:
        corners = corners.clip(min=group.rule.choice.floor)
        # The six Euler steps of `muscl` carry mass across a cell. FiPy's terms take only one.
        stride = 1.0 if case.solver.scheme == "muscl" else COURANT[case.solver.scheme] / 4
        frame = BoxFrame(group.rule, grid, diffusion, corners, stride)
    masses = masses_on_box(cast(InitialDensity, group.initial), corners, unit_edges(count))
    return TensorDensity(group, grid, frame, masses / masses.sum() / grid.volumes, diffusion)


def _on_fixed_box(case: Case, group: Group, cells: Cells, corners: Floats) -> CellDensity:
    grid = unit_grid(group.action_count, cells[group.name], case.solver.grading)
    edges = unit_edges(cells[group.name], case.solver.grading)
    masses = masses_on_box(cast(InitialDensity, group.initial), corners, edges)
    frame = Frame(box_placement(*corners))
    values = masses / grid.volumes
    return TensorDensity(group, grid, frame, values, _diffusion(case, group, grid))


def _on_mesh(group: Group, mesh: Mesh, grid: Grid) -> CellDensity:
    masses = masses_on_mesh(cast(InitialDensity, group.initial), mesh)
    identity = Frame(np.eye(group.action_count, group.action_count + 1))
    return CellDensity(group, grid, identity, masses / grid.volumes, None)


def _diffusion(case: Case, group: Group, grid: Grid) -> Diffusion | None:
    return Diffusion(group.rule, case.finite_step, grid) if case.solver.diffusion else None


def _holding_boxes(case: Case) -> list[Floats]:
    """For each group, the corners of a box around all that it visits on a coarse moving grid."""
    free = case.replace({f"solver.{key}": None for key in GRID_KEYS})
    groups = list(free.groups.values())
    cells = {group.name: PROPORTIONAL_CELLS[group.action_count][0] // 2 for group in groups}
    scout = TimeStepper(free, starting_densities(free, cells))
    visited = [np.array(group.initial.bounds) for group in groups]

    def look() -> None:
        for corners, density in zip(visited, scout.densities, strict=True):
            filled = np.vstack([corners, density.centres[density.masses > 1e-9]])
            corners[:] = filled.min(axis=0), filled.max(axis=0)

    # The stops keep long steps from missing a turn. They crowd at the start, where it is fastest.
    with suppress(Inaccurate):
        for time in case.time.end * np.linspace(0, 1, 41) ** 2:
            scout.advance(time, look)
    # The margin is for the tails that numerical diffusion adds on a fixed grid.
    margin = np.array([[-1], [1]]) * (1.0 if case.solver.scheme == "upwind" else 0.5)
    return [
        (corners + margin * np.ptp(corners, axis=0)).clip(min=group.rule.choice.floor)
        for group, corners in zip(groups, visited, strict=True)
    ]


def _hull(boxes: Sequence[Floats]) -> Floats:
    return np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


class WallGuard:
    """Called after each step, it raises if the true population would not have met a wall so.

    Closed walls let nothing through, so the total mass would still look perfect while m went wrong.
    """

    def __init__(self, stepper: TimeStepper, *, has_user_terms: bool = False) -> None:
        self._stepper = stepper
        self._has_user_terms = has_user_terms
        fixed = [density for density in stepper.densities if not density.frame.is_moving]
        self._edges = [(density, *_edges(density)) for density in fixed]

    def __call__(self) -> None:
        case = self._stepper.case
        tolerance = case.solver.edge_tolerance
        for density, cells, faces in self._edges:
            closed = np.unique(cells[~np.isin(faces, density.open_faces())])
            masses = density.masses
            if density.held_back > tolerance or masses[closed].sum() > tolerance * abs(
                masses.sum()
            ):
                raise self._at_the_edge(density)
        for density in self._stepper.densities:
            if density.diffusion is not None and density.group.rule.choice.has_floor:
                _check_axes(case, self._stepper.time, density)

    def _at_the_edge(self, density: CellDensity) -> RunError:
        case = self._stepper.case
        event = (
            f"at t = {self._stepper.time:.4g} a mass above solver.edge_tolerance = "
            f"{case.solver.edge_tolerance:g} has reached the edge of"
        )
        if not self._has_user_terms:
            return _too_small(case, event)
        # Where the user's terms would take the density is unknown.
        domain = _as_domain(*_corners(density))
        return RunError(
            f"{event} the fixed domain; set a solver.domain larger than {domain}, or open that wall"
        )


def _edges(density: CellDensity) -> tuple[Ints, Ints]:
    """Where diffusion must not bring mass: the walls' cells and faces, the axes aside."""
    if not density.diffuses:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
    grid = density.grid
    lower, upper = _corners(density)
    cells, sides = grid.stencil.walls()
    faces = grid.stencil.faces[cells, sides].astype(np.int64)
    heights = (
        placed(density.placement, grid.face_centres[:, faces]) - density.group.rule.choice.floor
    )
    is_off_the_axes = np.all(np.abs(heights) > 1e-9 * (upper - lower), axis=1)
    return cells[is_off_the_axes], faces[is_off_the_axes]


def _check_axes(case: Case, time: float, density: CellDensity) -> None:
    """Raise once diffusion collects mass on an axis, which real agents never reach."""
    group, placement = density.group, density.placement
    starts_at_zero = placement[:, -1] <= placement.diagonal() * (1 + 1e-9)
    collected = np.where(starts_at_zero, density.grid.marginals(density.masses)[:, 0], 0.0)
    if collected.max() <= ABSORBED_MASS:
        return
    # A state at zero is never chosen, so only the games of other actions can lift it.
    gains = group.rule.moves(case.encounter_at(time).tables[group.side]).gain.max(axis=1)
    is_lifted = np.any(gains * (1 - np.eye(len(gains))) > 0, axis=0)
    allowed = np.where(is_lifted, PILED_MASS, ABSORBED_MASS)
    if np.any(collected > allowed):
        action = np.argmax(collected / allowed)
        raise RunError(
            f"at t = {time:.4g} more than {allowed[action]:.1%} of the mass has collected where "
            f"the {group.rule.words.one} of action {group.actions[action]!r} is zero. That axis "
            "absorbs under the diffusion equation, although agents never reach it; "
            f"use {other_method(case)}"
        )


def _too_small(case: Case, event: str) -> RunError:
    """The error for a fixed domain that cannot hold the density, with one that can."""
    if not case.solver.is_fixed:
        return RunError(f"{event} the domain that was chosen; raise solver.cells")
    domain = _as_domain(*_hull(_holding_boxes(case)))
    return RunError(
        f"{event} the fixed domain. solver.domain = {domain} would hold the density, given enough "
        "cells; with no domain or mesh the grid follows it"
    )


def _corners(density: CellDensity) -> tuple[Floats, Floats]:
    cells = density.grid.geometry
    corners = cells.points if isinstance(cells, Mesh) else np.transpose(cells.edges)
    points = placed(density.placement, corners.T)
    return points.min(axis=0), points.max(axis=0)


def _as_domain(lower: Floats, upper: Floats) -> list[list[float]]:
    """Rounded to three digits of each range's width."""
    domain = []
    for low, high in zip(lower.tolist(), upper.tolist(), strict=True):
        digits = 2 - int(np.floor(np.log10(high - low)))
        domain.append([round(low, digits) + 0, round(high, digits) + 0])  # Adding 0 mends −0.0.
    return domain
