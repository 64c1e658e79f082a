"""`fpgame compare`."""

from fpgame.cli.options import CaseArgument, Json, Out, Set, parse_overrides, result_folder
from fpgame.cli.terminal import print_json, progress_bar, show
from fpgame.io.folder import output_folder

FILES = ("compare.csv", "compare.png")


def command(
    source: CaseArgument, out: Out = None, overrides: Set = None, as_json: Json = False
) -> None:
    """Set simulated agents beside the equation, with and without diffusion."""
    from fpgame.io.case_file import load_case
    from fpgame.studies.compare import compare

    case = load_case(source, parse_overrides(overrides))
    folder = result_folder(out, source, "compare")
    with output_folder(folder, FILES) as staging:
        with progress_bar("comparing") as progress:
            found = compare(case, progress)
        found.table(every_time=True).write_csv(staging / FILES[0])
        found.figure().savefig(staging / FILES[1])
    if not as_json:
        show(found.table(), "", *found.remarks(), f"files  {folder} ({', '.join(FILES)})")
        return
    equations = {
        name: {"equation": name} | {key: values[-1] for key, values in vars(each).items()}
        for name, each in found.equations.items()
    }
    agents = found.agents
    print_json(
        {
            "time": agents.times[-1],
            "actions": case.actions,
            "step": case.learning.step,
            "agents": {
                "mean_strategy": agents.mean_strategy[-1],
                "strategy_variance": agents.strategy_variance[-1],
                "mean_half_width": found.mean_half_width[-1],
                "variance_half_width": found.variance_half_width[-1],
                "distance_floor": found.distance_floor[-1],
            }
            | agents.case.agents.table(),
            "equation": equations["diffusion" if case.solver.diffusion else "first-order"],
            "first_order": equations["first-order"],
            "diffusion": equations.get("diffusion"),
            "diffusion_note": found.diffusion_note,
            "folder": folder,
        }
    )
