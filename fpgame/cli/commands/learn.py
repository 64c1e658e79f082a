"""`fpgame learn`: the classical learning rules."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fpgame.classical.rules import RULES
from fpgame.cli.games import GameArgument, Order, mixture_text, parse_order, parse_weights
from fpgame.cli.options import Json, Out, Set, parse_list, parse_overrides, result_folder
from fpgame.cli.terminal import print_json, progress_bar, show
from fpgame.io.folder import output_folder
from fpgame.io.table import Table

if TYPE_CHECKING:
    from fpgame.classical.trajectory import Trajectory

_RULE_HELP = f"Repeatable; fictitious-play by default. One of {', '.join(RULES)}."
_START_HELP = "random, uniform, an action, or weights: 0.9,0.1 for all or 'heads;1,2' for each."
_CASE_HELP = "Also solve this case's population in GAME, and start the rules from its m(0)."
_MOST_SHOWN = 20


def command(
    source: GameArgument,
    rule: Annotated[list[str] | None, Option(help=_RULE_HELP)] = None,
    schedule: Annotated[str, Option(help="simultaneous, alternating or random.")] = "simultaneous",
    beta: Annotated[float, Option(help="The precision β of the smoothed rules.")] = 1.0,
    steps: Annotated[int, Option(help="How many steps to take.")] = 1000,
    seed: Annotated[int, Option(help="Seeds the start, the schedule and the actions.")] = 0,
    runs: Annotated[int, Option(help="Independent runs of each rule.")] = 1,
    start: Annotated[str | None, Option(help=_START_HELP)] = None,
    priors: Annotated[str | None, Option(help="Counts of earlier plays: '1,0;0,2'.")] = None,
    window: Annotated[int | None, Option(help="Remember only this many plays.")] = None,
    ties: Annotated[str | None, Option(help="lowest, random, stay or even.")] = None,
    order: Order = None,
    population: Annotated[int | None, Option(help="Imitators; 100 by default.")] = None,
    populations: Annotated[int | None, Option(help="Replicator: 1, or one per player.")] = None,
    time_step: Annotated[float | None, Option(help="Replicator: time per step.")] = None,
    records: Annotated[int, Option(help="The most states to keep of each run.")] = 1001,
    tolerance: Annotated[float | None, Option(help="Distance that counts as converged.")] = None,
    case: Annotated[str | None, Option("--case", metavar="CASE", help=_CASE_HELP)] = None,
    out: Out = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Run classical learning rules in a game, and draw their paths."""
    from fpgame.classical.learning import learn_batch
    from fpgame.io.case_file import load_case
    from fpgame.io.game_file import load_game
    from fpgame.model.overrides import key_path
    from fpgame.plots.rules import plot_learning
    from fpgame.studies.rules import learn_beside_population, trajectory_table

    changes = parse_overrides(overrides)
    for_case = {k: changes.pop(k) for k in list(changes) if case and key_path(k)[0] != "game"}
    game = load_game(source, changes)
    rules = parse_list(rule, str, "--rule") or ["fictitious-play"]
    options: dict[str, Any] = {
        "schedule": schedule,
        "beta": beta,
        "steps": steps,
        "seed": seed,
        "start": parse_weights(start),
        "priors": parse_weights(priors),
        "window": window,
        "ties": ties,
        "order": parse_order(order),
        "population": population,
        "populations": populations,
        "time_step": time_step,
        "records": records,
        "tolerance": tolerance,
    }
    folder, solution = result_folder(out, source, "learn"), None
    with output_folder(folder, ["learn.csv", "learn.png"]) as staging:
        with progress_bar("learning") as progress:
            if case is None:
                results = learn_batch(game, rules, runs, progress=progress, **options)
            else:
                problem = load_case(case, for_case).replace({"game": game})
                results, solution = learn_beside_population(
                    problem, rules, runs, progress=progress, **options
                )
        trajectory_table(results).write_csv(staging / "learn.csv")
        plot_learning(results, solution).savefig(staging / "learn.png")

    if as_json:
        summaries = list(map(_summary, results))
        content = summaries[0] | {"actions": game.actions, "runs": summaries}
        if solution is not None:
            content["population"] = {
                "time": solution.times[-1],
                "mean_strategy": solution.mean_strategy[-1],
            }
        print_json(content)
        return
    show(_overview(results, runs))
    if solution is not None:
        mean = mixture_text(solution.mean_strategy[-1], game.actions[0])
        show(f"The population's m at t = {solution.times[-1]:g} is {mean}")
    show(f"Wrote learn.csv and learn.png to {folder}")


def _summary(run: "Trajectory") -> dict[str, object]:
    return {
        "rule": run.rule,
        "time": run.times[-1],
        "final": run.final,
        "average": [path[-1] for path in run.averages],
        "outcome": run.outcome,
        "converged": run.converged,
        "period": run.period,
        "regret": run.regret,
    }


def _overview(results: list["Trajectory"], runs: int) -> Table:
    game = results[0].game
    rows = [
        [
            run.rule,
            f"cycle of {run.period} steps" if run.period else run.outcome,
            run.regret.max(),
            *map(mixture_text, run.final, game.actions),
        ]
        for number, run in enumerate(results)
        if number % runs < _MOST_SHOWN
    ]
    players = [f"player {player + 1}" for player in range(game.players)]
    title = f"The first {_MOST_SHOWN} of {runs} runs" if runs > _MOST_SHOWN else "Final strategies"
    return Table(["rule", "outcome", "regret", *players], rows, title)
