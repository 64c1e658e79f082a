"""The folder that a run leaves: the result file, a table, figures and the ParaView series."""

import os
from pathlib import Path

from fpgame.common import Progress, silent
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.outputs.folder import check_folder, output_folder
from fpgame.outputs.paraview import SERIES_FILES, expected_names, write_paraview
from fpgame.outputs.result_file import RESULT_FILE, write_netcdf
from fpgame.outputs.table import Table
from fpgame.plots.overview import overview, write_animation
from fpgame.plots.style import png_of
from fpgame.results.labelled import columns
from fpgame.results.members import check_members
from fpgame.results.solution import Solution, check_solution

TABLE_FILE = "series.csv"
FIGURE_FILE = "overview.png"
ANIMATION_FILE = "density.gif"


def write_results(
    solution: Solution,
    folder: str | os.PathLike[str],
    *,
    gif: bool = False,
    paraview: bool = True,
    progress: Progress = silent,
) -> None:
    """Write all that `fpgame run` writes, in place of an earlier run's files."""
    check_solution(solution)
    with output_folder(folder, stale=[*SERIES_FILES, ANIMATION_FILE]) as staging:
        write_netcdf(solution, staging / RESULT_FILE)
        if paraview:
            write_paraview(solution, staging, progress=progress)
        _write_table_and_figures(solution, staging, gif)


def export(
    solution: Solution,
    folder: str | os.PathLike[str],
    *,
    gif: bool = False,
    paraview: bool = True,
    fixed_grid: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write all that `write_results` does, but for the result file.

    With `fixed_grid` cells along each axis, ParaView gets all snapshots of the states on one grid.
    """
    check_solution(solution)
    if fixed_grid is not None:
        check_members(solution)
        if not paraview:
            raise InputError("is for the ParaView series, which are switched off", "fixed_grid")
    with output_folder(folder, stale=SERIES_FILES) as staging:
        if paraview:
            write_paraview(solution, staging, fixed_grid=fixed_grid, progress=progress)
        _write_table_and_figures(solution, staging, gif)


def check_results_folder(
    case: Case, folder: str | os.PathLike[str], *, gif: bool = False, paraview: bool = True
) -> None:
    """Refuse before solving `case` if a user's file is in the way of its results."""
    names = [RESULT_FILE, TABLE_FILE, FIGURE_FILE]
    if paraview:
        names += expected_names(case)
    if gif:
        names.append(ANIMATION_FILE)
    check_folder(folder, names)


def series_table(solution: Solution) -> Table:
    """The moments and their errors, with one row for each snapshot."""
    headings, values = zip(("time", solution.times), *columns(solution), strict=True)
    numbers = [column.astype(int) if column.dtype == bool else column for column in values]
    return Table(headings, list(zip(*(column.tolist() for column in numbers), strict=True)))


def _write_table_and_figures(solution: Solution, folder: Path, gif: bool) -> None:
    series_table(solution).write_csv(folder / TABLE_FILE)
    (folder / FIGURE_FILE).write_bytes(png_of(overview(solution)))
    if gif:
        write_animation(solution, folder / ANIMATION_FILE)
