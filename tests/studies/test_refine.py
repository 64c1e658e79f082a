import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fpgame import InputError, Mesh, RunError, load_case, solve
from fpgame.studies.refine import Level, Order, Refinement, grid_convergence, refine, report
from fpgame.studies.refine.distances import Distance, Exact, change

READY = Path(__file__).parents[2] / "meshes"
FIXED = {
    "initial.center": [1.5, 1.5],
    "initial.half_width": 1,
    "time.end": 0.5,
    "solver.domain": [[0, 4], [0, 4]],
}


@pytest.mark.parametrize(
    ("cells", "values", "order", "limit", "percent", "flag"),
    [
        ([18000, 8000, 4500], [6.063, 5.972, 5.863], 1.53, 6.1685, 2.2, None),
        ([18000, 4500, 980], [10.788, 10.725, 10.605], 0.75, 10.8801, 1.1, None),
        ([18000, 4500, 980], [6.0042, 5.9624, 6.0909], 1.51, 6.0269, 0.5, "oscillating"),
    ],
)
def test_the_examples_of_celik_et_al(cells, values, order, limit, percent, flag):
    found = grid_convergence(np.power(cells, -0.5), values)
    assert found.order == pytest.approx(order, abs=0.005)
    assert found.extrapolated == pytest.approx(limit, abs=5e-5)
    assert 100 * found.gci == pytest.approx(percent, abs=0.05)
    assert found.flag == flag


def test_the_example_of_nasas_tutorial_in_any_order():
    found = grid_convergence([4, 1, 2], [0.96178, 0.97050, 0.96854])
    expected = (1.78617, 0.97130, 0.10308)
    assert (found.order, found.extrapolated, 100 * found.gci) == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("spacings", [[1, 1.1, 9], [1, 9, 9.5]])
@pytest.mark.parametrize("order", [0.3, 4])
def test_a_pure_power_is_recovered_at_very_unequal_ratios(spacings, order):
    found = grid_convergence(spacings, 7 + np.power(spacings, order))
    assert (found.order, found.extrapolated) == pytest.approx((order, 7))


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        ([1, 1, 1], "round-off"),
        ([1, 1 + 2e-16, 1 + 8e-16], "round-off"),
        ([1, 3, 4], "diverging"),
        ([1, 3, 2], "oscillating"),
    ],
)
def test_values_without_an_order_say_why(values, flag):
    found = grid_convergence([1, 2, 4], values)
    assert (found.order, found.gci, found.flag) == (None, None, flag)


@pytest.mark.parametrize("spacings", [[1, 2], [1, 1, 2], [0, 1, 2], [1, 2, np.nan]])
def test_bad_spacings_are_refused(spacings):
    with pytest.raises(InputError):
        grid_convergence(spacings, [1, 2, 4])


def made_up(errors, **changes):
    """A study in which each level has this signed error of the mean, and its size as every norm."""
    levels = []
    for cells, error in zip([8, 16, 32], errors, strict=True):
        distance = Distance((error, -error), *[abs(error)] * 3)
        level = Level(cells, 1 / cells, None, 1, 0.1, (0.5 + error, 0.5 - error), 0, True, distance)
        levels.append(replace(level, **changes))
    return Refinement(load_case("residuals"), "cells", {"muscl": levels}, (0.5, 0.5), 1e-11)


@pytest.mark.parametrize(
    ("study", "quantity", "flag"),
    [
        (made_up([0.16, -0.04, 0.01]), "mean", "oscillating"),
        (made_up([0.02, 0.04, 0.01]), "l1", "oscillating"),
        (made_up([0.01, 0.02, 0.04]), "l1", "diverging"),
        (made_up([0.1, 0.01, 1e-5]), "l2", "erratic"),
        (made_up([16e-12, 4e-12, 1e-12]), "mean", "round-off"),
        (made_up([16e-12, 4e-12, 1e-12]), "l1", "round-off"),
        (made_up([0.8, 0.2, 0.05], resolved=False), "linf", "unresolved"),
    ],
)
def test_a_flag_stands_in_place_of_an_order(study, quantity, flag):
    assert study.order(quantity) == Order(None, flag)
    assert flag in report.tables(study)[0].rows[-1]
    assert any(line.startswith(flag) for line in report.remarks(study))
    in_brief = {
        cell for table in report.tables(study, brief=True) for row in table.rows for cell in row
    }
    assert any(line.startswith(flag) for line in report.remarks(study, brief=True)) == (
        flag in in_brief
    )


def test_reports_print_the_flag_of_an_oscillating_extrapolation(tmp_path):
    study = made_up([0.16, -0.04, 0.01])
    assert study.extrapolations()[0].order == pytest.approx(2)
    assert report.tables(study)[1].rows[0][3:] == [None, "0.500000000", "oscillating", None]
    report.write_refinement(study, tmp_path)
    for name in ("refine.csv", "refine.tex", "refine.html"):
        assert "oscillating" in (tmp_path / name).read_text(encoding="utf-8")


def test_the_norms_count_the_cells_and_the_mass_that_a_grid_misses():
    """Nothing moves, so the exact density is 1/4 on [1, 3]². The grid has 1/2 on half of that."""
    start = {"shape": "uniform", "center": [2, 2], "half_width": 1}
    still = {"game.payoffs": np.zeros((2, 2)), "solver.cells": 8, "initial": start}
    case = load_case("mixed", still | {"solver.domain": [[1, 3], [1, 3]]})
    half = {"initial.center": [1.5, 2], "initial.half_width": [0.5, 1]}
    edges = [np.linspace(1, 2, 9), np.linspace(1, 3, 9)]
    on_grid = solve(case.replace(half | {"solver.domain": [[1, 2], [1, 3]]}))
    on_mesh = solve(case.replace(half | {"solver.mesh": Mesh.grid(edges)}))
    exact = Exact(case)
    for found in (exact.distance(on_grid), exact.distance(on_mesh), change(on_grid, solve(case))):
        assert (found.l1, found.l2, found.linf) == pytest.approx((1, 8**-0.5, 1 / 4), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "scheme", "least", "most"),
    [
        ("residuals", {}, "muscl", 1.8, 3),
        ("residuals", FIXED, "muscl", 1.8, 3),
        ("residuals", FIXED, "upwind", 0.9, 1.1),
        ("three-cycle", {}, "muscl", 1.7, 3),
    ],
)
def test_the_order_of_the_density(name, changes, scheme, least, most):
    study = refine(load_case(name, changes), schemes=[scheme])
    cells = [level.cells for level in study.levels[scheme]]
    assert cells == ([32, 64, 128] if name == "residuals" else [16, 32, 64])
    assert all(least <= order.value <= most for order in study.orders()[1:])
    found, finest = study.extrapolations()[0], study.levels[scheme][-1]
    assert abs(found.extrapolated - study.exact_mean[0]) < abs(finest.error.difference[0])


def test_time_steps_show_the_first_order_of_forward_euler():
    case = load_case("residuals", FIXED)
    study = refine(case, time_steps=[0.025, 0.0125, 1 / 120], schemes=["upwind"])
    assert study.order().value == pytest.approx(1, abs=0.1)
    assert study.order("mean").value == pytest.approx(1, abs=0.1)
    assert refine(case, time_steps=[8, 4, 2]).order().flag == "step not reached"


def test_diffusion_goes_by_self_convergence():
    study = refine(load_case("diffusion", FIXED | {"time.end": 0.3}), [24, 48, 96])
    assert study.exact_mean is None
    assert 1.7 < study.order().value < 3.2
    assert [row["density_error"] is None for row in report.records(study)] == [False, False, True]


def test_a_collapsed_density_gets_no_order():
    study = refine(load_case("residuals-long"), [16, 24])
    assert study.order() == Order(None, "unresolved")
    assert study.levels["muscl"][-1].error.mean < 2e-4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cells", "32"], "from 2 to 20 levels"),
        (["--cells", "32,32"], "equally fine"),
        (["--cells", "16,32.5"], "whole numbers"),
        (["--cells", "2,16"], "solver.cells"),
        (["--cells", "16,100000"], "the limit is"),
        (["--cells", "16,32", "--time-steps", "1,2"], "refine one of"),
        (["--time-steps", "0.1,nan"], "solver.time_step"),
        (["--schemes", "vanleer"], "did you mean 'van-leer'"),
        (["--meshes", "a.msh,b.msh"], "cannot read a.msh"),
        (["--set", f"solver.mesh={READY / 'quadrant-graded.vtu'}"], "refine over meshes"),
        (["--set", "initial.shape=point"], "has a grid to refine"),
    ],
)
def test_a_bad_study_is_refused_and_leaves_nothing(cli, tmp_path, options, cause):
    outcome = cli("refine", "residuals", *options)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert cause in outcome.stderr
    assert not any(tmp_path.iterdir())


def test_the_command_writes_every_file_for_schemes_side_by_side(cli, tmp_path):
    options = ["--cells", "32,16", "--schemes", "muscl,Upwind", "--out", "out", "--json"]
    found = cli("refine", "residuals", "--set", 'game.actions=["<b>", "$"]', *options).json
    assert [level["cells"] for level in found["levels"]] == [16, 32, 16, 32]
    errors = [level["density_error"] for level in found["levels"]]
    assert found["order"] == pytest.approx(np.log2(errors[0] / errors[1]))
    assert found["schemes"]["upwind"]["order"] == pytest.approx(np.log2(errors[2] / errors[3]))
    with (tmp_path / "out" / "refine.csv").open(encoding="utf-8") as stream:
        assert [float(row["density_error"]) for row in csv.DictReader(stream)] == errors
    assert {path.name for path in (tmp_path / "out").glob("refine.*")} == set(report.FILES)


def test_a_scheme_that_goes_negative_or_stops_is_reported_and_the_others_go_on(cli):
    meshes = [f"--meshes={READY}/quadrant-triangles-{size}.vtu" for size in (16, 32)]
    options = ["--schemes", "van-leer,upwind", "--set", "time.end=0.15"]
    outward = ["--set", "learning.memory_decay=0", "--set", "initial.center=[2.6, 2]"]
    outcome = cli("refine", READY / "quadrant.toml", *meshes, *options, *outward)
    assert outcome.status == 1
    assert "van-leer at 2048 cells went negative" in outcome.stdout
    assert "least density" in outcome.stdout
    assert "upwind at 512 cells stopped: at t = " in outcome.stdout


def test_a_study_in_which_every_run_stops_fails():
    with pytest.raises(RunError, match=r"every level failed.*solver\.domain"):
        refine(load_case("residuals", {"solver.domain": [[0, 1], [0, 1]]}), [8, 16])
