"""`fpgame equilibria`."""

from dataclasses import asdict
from typing import Annotated

import typer

from fpgame.cli.options import CaseArgument, Json, Out, Set, parse_overrides, result_folder
from fpgame.cli.terminal import print_json, progress_bar, show
from fpgame.errors import InputError
from fpgame.io.folder import output_folder


def command(
    source: CaseArgument,
    parameter: Annotated[
        str | None,
        typer.Option(
            "--diagram", metavar="memory-decay|residuals", help="Add a bifurcation diagram in this."
        ),
    ] = None,
    span: Annotated[
        tuple[float, float] | None,
        typer.Option("--range", metavar="LOW HIGH", help="The range of the diagram."),
    ] = None,
    out: Out = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Find where learning ends: rest points, stability and rates."""
    from fpgame.io.case_file import load_case
    from fpgame.studies.equilibria import equilibria
    from fpgame.studies.equilibria_diagram import bifurcation_diagram

    if span and not parameter:
        raise InputError("needs --diagram memory-decay or --diagram residuals", "--range")
    case = load_case(source, parse_overrides(overrides))
    folder = result_folder(out, source, "equilibria")
    names = ["equilibria.csv", "equilibria.png"]
    optional = ["bifurcation.csv", "bifurcation.png"]
    with output_folder(folder, names + optional * bool(parameter), stale=optional) as staging:
        with progress_bar("following rest points") as progress:
            diagram = bifurcation_diagram(case, parameter, span, progress) if parameter else None
        found = equilibria(case)
        found.tables()[0].write_csv(staging / names[0])
        found.figure().savefig(staging / names[1])
        if diagram:
            diagram.table().write_csv(staging / optional[0])
            diagram.figure().savefig(staging / optional[1])

    if not as_json:
        points, nash = found.tables()
        show(points, "", nash, "", *([diagram.summary(), ""] if diagram else []))
        show(found.regime, f"Wrote {folder}")
        return
    print_json(
        {
            "rest_points": [
                asdict(point) | {"stable": point.stable} for point in found.rest_points
            ],
            "nash_equilibria": found.nash_equilibria,
            "regime": found.regime,
            "destination": found.destination and found.destination.strategy,
            "law": "exponential" if case.learning.memory_decay else "power",
            "rate": found.rate,
            "bifurcations": diagram and [asdict(change) for change in diagram.bifurcations],
        }
    )
