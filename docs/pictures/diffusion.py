"""Draws diffusion.png beside this file, in about a minute."""

from pathlib import Path

import numpy as np

import fpgame
from fpgame.common import silent
from fpgame.plots.style import color, new_figure, plot_errors
from fpgame.studies import strategy_laws as laws
from fpgame.studies.converge import converge

figure, (shapes, errors, fading) = new_figure(1, 3, panel=(3.8, 3.3))

case = fpgame.load_case("diffusion", {"time.snapshots": [4], "agents.replicates": 8})
edges = np.linspace(0, 1, 41)
ranks = (np.arange(laws.SHARES) + 0.5) / laws.SHARES
centres = (edges[1:] + edges[:-1]) / 2


def density(quantiles):
    return np.diff(np.interp(edges, quantiles[-1, 0], ranks, 0, 1)) / np.diff(edges)


agents = laws.observe(case, silent, density=False).quantiles.mean(axis=0)
shapes.stairs(density(agents), edges, fill=True, color="0.8", label="agents")
shapes.plot(centres, density(laws.first_order(case, case.times).quantiles), label="first-order")
shapes.plot(
    centres, density(laws.with_diffusion(case, case.times, silent).quantiles), label="diffusion"
)
shapes.set(title="residuals, h = 0.05, t = 4", xlabel="strategy λ₁", ylabel="density")

levels = converge(fpgame.load_case("residuals")).levels
found = {
    "first-order": [level.first_order.mean for level in levels],
    "diffusion": [level.diffusion.mean for level in levels],
}
plot_errors(
    errors,
    [level.step for level in levels],
    {name: [error.value for error in each] for name, each in found.items()},
    intervals={name: [error.half_width for error in each] for name, each in found.items()},
    slopes=[1, 2],
    xlabel="learning step h",
    ylabel="error of the mean",
)
errors.set_title("residuals, t = 4")

changes = {"learning.residuals": 0, "time.end": 200, "time.snapshots": 101, "agents.count": 20_000}
case = fpgame.load_case("residuals", changes)
for step, shade in [(0.05, "0.2"), (0.01, "0.6")]:
    run = fpgame.solve(case.using("agents").replace({"learning.step": step}), density=False)
    fading.plot(run.times, run.strategy_variance[:, 0], color=shade, label=f"agents, h = {step}")
run = fpgame.solve(case.using("characteristics"), density=False)
fading.plot(run.times, run.strategy_variance[:, 0], color=color(0), label="first-order")
fading.set(title="the same with r = 0", xlabel="equation time t", ylabel="variance of λ₁")

for axes in (shapes, fading):
    axes.legend(frameon=False, fontsize="small")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
