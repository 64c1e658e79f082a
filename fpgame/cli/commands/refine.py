"""`fpgame refine`."""

from dataclasses import asdict
from typing import Annotated

import typer

from fpgame.cli.options import (
    CaseArgument,
    Json,
    Listed,
    Out,
    Set,
    parse_list,
    parse_overrides,
    result_folder,
)
from fpgame.cli.terminal import print_json, progress_bar, show
from fpgame.errors import RunError


def command(
    source: CaseArgument,
    cells: Annotated[
        Listed,
        typer.Option(
            metavar="N1,N2,...", help="Cells along each axis; 32,64,128, or 16,32,64 in 3D."
        ),
    ] = None,
    meshes: Annotated[
        Listed, typer.Option(metavar="FILE1,FILE2,...", help="A family of meshes, instead.")
    ] = None,
    time_steps: Annotated[
        Listed, typer.Option(metavar="DT1,DT2,...", help="Time steps on one grid, instead.")
    ] = None,
    schemes: Annotated[
        Listed, typer.Option(metavar="S1,S2,...", help="Any of muscl, upwind and van-leer.")
    ] = None,
    out: Out = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Measure the errors and orders of finite volumes on ever finer levels."""
    from fpgame.io.case_file import load_case
    from fpgame.io.folder import check_folder
    from fpgame.io.mesh_file import load_mesh
    from fpgame.studies.refine import refine, report

    case = load_case(source, parse_overrides(overrides))
    folder = result_folder(out, source, "refine")
    check_folder(folder, report.FILES)
    with progress_bar("refining") as progress:
        study = refine(
            case,
            parse_list(cells, int, "--cells"),
            meshes=parse_list(meshes, load_mesh, "--meshes"),
            time_steps=parse_list(time_steps, float, "--time-steps"),
            schemes=parse_list(schemes, str, "--schemes"),
            progress=progress,
        )
    report.write_refinement(study, folder)
    levels = report.records(study)
    if as_json:
        schemes_found = {
            scheme: {
                "order": study.order("l1", scheme).value,
                "flag": study.order("l1", scheme).flag,
                "extrapolations": [asdict(found) for found in study.extrapolations(scheme)],
            }
            for scheme in study.levels
        }
        print_json(
            {
                "varied": study.varied,
                "reference": "next finer level" if case.solver.diffusion else "characteristics",
                "levels": levels,
                "order": study.order().value,
                "flag": study.order().flag,
                "schemes": schemes_found,
                "remarks": report.remarks(study),
                "folder": folder,
            }
        )
    else:
        for table in report.tables(study, brief=True):
            show(table, "")
        show(*report.remarks(study, brief=True), f"files  {folder} ({', '.join(report.FILES)})")
    if failed := sum(bool(level["failure"]) for level in levels):
        raise RunError(f"{failed} of {len(levels)} runs stopped; the remarks say why")
