"""`fpgame validate`."""

from typing import Annotated

import typer

from fpgame.cli.options import Json, Out, result_folder
from fpgame.cli.terminal import print_json, progress_bar, show
from fpgame.io.folder import output_folder


def command(
    suite: Annotated[
        str, typer.Argument(metavar="[SUITE]", help="A suite file, a folder of them, or quick.")
    ] = "quick",
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only", metavar="NAME", help="Run this check; * matches any text. Repeatable."
        ),
    ] = None,
    seed: Annotated[int, typer.Option("--seed", help="Added to the seed of every check.")] = 0,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Check the package against theory, agents and outside numbers."""
    from fpgame.studies.validation import load_suite, validate

    checks = load_suite(suite, only or ())
    folder = result_folder(out, suite, "validate")
    with output_folder(folder, ["validation.html", "validation.csv"]) as staging:
        with progress_bar("validating") as progress:
            validation = validate(checks, seed, progress)
        validation.table().write_csv(staging / "validation.csv")
        validation.write_report(staging / "validation.html")

    if as_json:
        print_json(validation.summary())
    else:
        show(validation.table(), "")
        for verdict in validation.verdicts:
            if not verdict.passed:
                show(f"{verdict.check.name}: {verdict.check.claim.claim} {verdict.problem}")
        show(validation.conclusion, f"Wrote {folder / 'validation.html'}")
    if not validation.passed:
        raise typer.Exit(1)
