"""Keeping the snapshots of a run."""

from collections.abc import Callable, Iterator

import numpy as np

from fpgame.common import Floats, Progress, silent
from fpgame.geometry.series import GridSeries
from fpgame.results.history import History
from fpgame.solvers.finite_volume.stepping import TimeStepper


class Recorder:
    """Takes a stepper through its case's snapshots, and keeps each group's."""

    def __init__(self, stepper: TimeStepper) -> None:
        self._stepper = stepper
        self._kept: list[list[tuple[Floats, Floats]]] = [[] for _ in stepper.densities]
        # One array for all snapshots, since to join them afterwards would take twice the memory.
        times = len(stepper.case.times)
        self._masses = [np.empty((times, len(each.values))) for each in stepper.densities]

    def snapshots(
        self, after_step: Callable[[], None], *, progress: Progress = silent
    ) -> Iterator[list[Floats]]:
        """Advance to each snapshot in turn, record it, and yield the groups' moments."""
        stepper = self._stepper
        case = stepper.case
        # With perfect memory the steps grow in proportion to time.
        clock = np.positive if case.fastest_decay else np.log1p
        whole = clock(case.time.end / case.time_scale)

        def report() -> None:
            after_step()
            progress(float(clock(stepper.time / case.time_scale) / whole))

        for time in case.times:
            stepper.advance(time, report)
            yield self.record()
        progress(1.0)

    def record(self) -> list[Floats]:
        """Keep the densities as they are now, and return their moments."""
        moments = [density.moments() for density in self._stepper.densities]
        for group, density in enumerate(self._stepper.densities):
            kept = self._kept[group]
            if len(kept) == len(self._masses[group]):  # A user's own loop may record more.
                self._masses[group] = np.concatenate([self._masses[group]] * 2)
            masses = self._masses[group][len(kept)]
            np.multiply(density.values, density.grid.volumes, out=masses)
            # FiPy's linear solver leaves round-off of either sign in an empty cell.
            if masses.min() < 0:
                masses[(masses < 0) & (masses > -1e-14)] = 0
            kept.append((moments[group], density.placement))
        return moments

    def histories(self) -> dict[str, History]:
        """What has been recorded, without estimates of its errors."""
        histories = {}
        for group, density in enumerate(self._stepper.densities):
            moments, placements = map(np.array, zip(*self._kept[group], strict=True))
            masses = self._masses[group][: len(moments)]
            origin, axes = placements[..., -1], placements[..., :-1]
            if density.frame.is_moving:
                grid = GridSeries.on_unit_grid(density.grid.cells_per_axis, origin, axes, masses)
            else:
                grid = GridSeries(density.grid.geometry, origin, axes, masses)
            histories[density.group.name] = History(moments[:, 0], moments[:, 1], grid)
        return histories
