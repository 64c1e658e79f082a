"""The kernel for tensor grids: against the one over FiPy's faces, and where that has no mesh."""

import os
import subprocess
import sys

import numpy as np
import pytest

import fpgame
from fpgame.model.rule import Field
from fpgame.solvers.finite_volume import flux, tensor_flux
from fpgame.solvers.finite_volume.densities import CellDensity
from fpgame.solvers.finite_volume.domains import starting_densities
from fpgame.solvers.finite_volume.grid import unit_grid
from fpgame.solvers.finite_volume.tensor_flux import TensorFlux
from fpgame.threads import limited_threads


def random_stage(size, cells, seed=0):
    """A density with holes, empty rows and filled walls; a sheared moving frame; and any rule."""
    generator = np.random.default_rng(seed)
    density = generator.random((cells,) * size) * (generator.random((cells,) * size) > 0.2)
    density[2] = density[3, ..., : cells // 2] = density[4, cells // 2 :] = 0
    shape = np.eye(size) + 0.2 * generator.normal(size=(size, size))
    placement = np.column_stack([shape, 2 + generator.random(size)])
    motion = generator.normal(size=placement.shape)
    payoffs, inflow, chosen_inflow, chosen_decay = generator.normal(size=(4, size))
    field = Field(payoffs, inflow, 0.3, chosen_inflow, chosen_decay, 0.2, 0.1)
    return density.ravel(), (placement, motion, np.linalg.inv(shape), field)


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setattr(tensor_flux, "SLAB_CELLS", 16)


@pytest.mark.parametrize("beta", [None, 2.0, 3000.0])
@pytest.mark.parametrize(("size", "cells", "grading"), [(2, 21, 1), (2, 9, 0.2), (3, 18, 3)])
@pytest.mark.parametrize("step", [1e-3, 10.0])
def test_it_is_the_flux_through_fipys_faces(small_slabs, size, cells, grading, beta, step):
    grid, (density, frame) = unit_grid(size, cells, grading), random_stage(size, cells)
    losses, (expected, found) = 5 * density[::-1], np.zeros((2, len(density)))
    flows = flux.face_flows(grid.face_centres, grid.face_vectors, *frame, beta, grid.axes)
    stiffness, _ = flux.transport(grid.stencil, density, flows, step, losses, expected)
    kernel = TensorFlux(grid.geometry)
    ours = kernel.transport(density, *frame, beta, step, losses, found)
    assert ours == pytest.approx(stiffness, rel=1e-10)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
    assert np.abs(found - density).max() > 0.01

    played = flux.strategies(frame[0], grid.centres, beta, grid.axes)
    masses, about = density * grid.volumes, np.linspace(0.2, 0.5, size)
    np.testing.assert_allclose(kernel.strategy_sums(density, frame[0], beta), played @ masses)
    squares = (played - about[:, None]) ** 2 @ masses
    np.testing.assert_allclose(kernel.strategy_sums(density, frame[0], beta, about), squares)


def moved(size, cells, density, frame, step=0.002):
    updated = np.zeros(len(density))
    kernel = TensorFlux(unit_grid(size, cells).geometry)
    kernel.transport(density, *frame, None, step, None, updated)
    return updated


def test_inner_and_outer_axes_are_alike(small_slabs):
    density, (placement, motion, inverse, field) = random_stage(4, 9)
    found = moved(4, 9, density, (placement, motion, inverse, field))
    backward = [3, 2, 1, 0, 4]
    frame = placement[:, backward].copy(), motion[:, backward].copy(), inverse[::-1].copy(), field
    turned = moved(4, 9, density.reshape((9,) * 4).T.ravel(), frame)
    np.testing.assert_allclose(turned.reshape((9,) * 4).T.ravel(), found, rtol=0, atol=1e-14)
    assert found.sum() == pytest.approx(density.sum(), rel=1e-14)
    assert found.min() >= 0


def test_the_number_of_threads_changes_no_digit(small_slabs):
    case = fpgame.load_case("three-cycle", {"solver.cells": 16, "time": {"end": 1, "snapshots": 2}})
    runs = []
    for threads in (1, 3):
        with limited_threads(threads):
            runs.append(fpgame.solve(case))
    np.testing.assert_array_equal(runs[0].grid.mass, runs[1].grid.mass)
    np.testing.assert_array_equal(runs[0].mean_strategy, runs[1].mean_strategy)


def test_nor_does_it_change_the_traced_density_or_the_cloud():
    settings = {"solver.method": "characteristics", "solver.cells": 100, "time.snapshots": 2}
    runs = []
    for threads in (1, 3):
        with limited_threads(threads):
            runs.append(fpgame.solve(fpgame.load_case("residuals", settings)))
    np.testing.assert_array_equal(runs[0].grid.mass, runs[1].grid.mass)
    np.testing.assert_array_equal(runs[0].cloud.stimuli, runs[1].cloud.stimuli)


@pytest.mark.slow
def test_a_default_solve_does_not_import_fipy():
    script = "import sys, fpgame; fpgame.solve('residuals'); print('fipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_the_walls_hold_back_what_would_cross_fipys_outer_faces():
    box = {"solver.domain": [[0.4, 1.6], [1.2, 2.6]], "solver.grading": 2}
    case = fpgame.load_case("residuals", box)
    (ours,) = starting_densities(case, {"population": 8})
    by_faces = CellDensity(ours.group, ours.grid, ours.frame, ours.values, None)
    stage = ours.stage(ours.unknowns)
    opponents = flux.Opponents(0.0, case.encounters[0].tables[0], stage.mean_strategy)
    expected = by_faces.euler(stage, opponents, 0.01).held_back
    assert expected > 1e-3
    assert ours.euler(stage, opponents, 0.01).held_back == pytest.approx(expected, rel=1e-8)


@pytest.mark.slow
def test_a_first_run_gets_the_grids_kernels_from_a_second_process(tmp_path):
    script = (
        "import fpgame; from fpgame.solvers.finite_volume.tensor_flux import _move_slab as kernel;"
        "fpgame.solve('q-learning', density=False);"
        "print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1", "0"]
