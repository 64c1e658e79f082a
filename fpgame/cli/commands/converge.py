"""`fpgame converge`."""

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
from fpgame.io.folder import check_folder


def command(
    source: CaseArgument,
    steps: Annotated[
        Listed,
        typer.Option(
            metavar="H1,H2,...", help="Learning steps; by default the case's, halved twice."
        ),
    ] = None,
    counts: Annotated[
        Listed,
        typer.Option(
            metavar="N1,N2,...", help="Agents on each level; by default up to agents.count."
        ),
    ] = None,
    replicates: Annotated[
        Listed, typer.Option(metavar="R|R1,R2,...", help="Runs on each level.")
    ] = None,
    ladder: Annotated[
        str, typer.Option(metavar="step|count", help="Refine h, or raise N at fixed h.")
    ] = "step",
    ratio: Annotated[float, typer.Option(help="4h/(δN), which sets the epoch length δ.")] = 1.0,
    diffusion: Annotated[
        bool, typer.Option(help="Measure against the equation with diffusion too.")
    ] = True,
    out: Out = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Measure how fast simulated agents approach the equations."""
    from fpgame.io.case_file import load_case
    from fpgame.studies.converge import converge, report

    case = load_case(source, parse_overrides(overrides))
    folder = result_folder(out, source, "converge")
    check_folder(folder, report.FILES)
    with progress_bar("converging") as progress:
        study = converge(
            case,
            parse_list(steps, float, "--steps"),
            parse_list(counts, int, "--counts"),
            replicates=parse_list(replicates, int, "--replicates"),
            ladder=ladder,
            ratio=ratio,
            diffusion=diffusion,
            progress=progress,
        )
    report.write_convergence(study, folder)
    if not as_json:
        for table in report.tables(study):
            show(table, "")
        show(*report.remarks(study), f"files  {folder} ({', '.join(report.FILES)})")
        return
    levels = zip(report.records(study), study.levels, strict=True)
    print_json(
        {
            "ladder": study.ladder,
            "ratio": study.ratio,
            "levels": [row | {"mean_strategy": level.mean_strategy} for row, level in levels],
            "order": study.order,
            "diffusion_order": study.diffusion_order,
            "orders": {name: asdict(order) for name, order in study.orders.items()},
            "remarks": report.remarks(study),
            "folder": folder,
        }
    )
