"""What every study returns, and how that is written to a folder.

A study is a function in three steps. It checks its options, computes, and returns a `Report`:

    class _Options(Section):
        steps: Annotated[tuple[Positive, ...], listed] | None = None

    def study(case: CaseLike, steps=None, *, progress: Progress = silent) -> Found:
        case = as_case(case)
        options = _Options.from_table({"steps": steps})

The options are a `Section`, like the tables of a case: types and ranges stand in the fields, and
a `model_validator` holds what must go together. So a bad option raises an `InputError` that names
it, before any work. `section.checked` does the same for a single argument.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fpgame.errors import InputError
from fpgame.geometry.mesh import Mesh
from fpgame.model.case import Case
from fpgame.outputs.caption import describe
from fpgame.outputs.folder import output_folder
from fpgame.outputs.latex import latex_tables
from fpgame.outputs.report import Block, html_fragment, write_report
from fpgame.outputs.table import Table
from fpgame.section import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LEVELS = 20
"""Of a study of convergence. Halving anything more often than this is a slip of the pen."""


class Report(ABC):
    """The findings of a study: tables, remarks, records, a summary and a figure.

    A subclass is a `@dataclass(frozen=True, eq=False, repr=False)` that sets `stem` and `title`
    and defines the five abstract methods. It never overrides `write`. To change what is written,
    it sets `formats`, or overrides any method from `record_table` on.
    """

    stem: ClassVar[str]
    """The files are called `stem.csv`, `stem.png` and so on."""
    title: ClassVar[str]
    formats: ClassVar[tuple[str, ...]] = ("csv", "tex", "png", "pdf", "html")
    """Which files are written: the records, the tables, the figure twice, and the page."""
    extras: ClassVar[tuple[str, ...]] = ()
    """The names, or glob patterns, of all that `write_extras` may write. Such files of an earlier
    report are removed, so that none is taken for a part of this one."""

    @abstractmethod
    def tables(self, *, brief: bool = False) -> list[Table]:
        """The findings, as people read them. A terminal and a notebook show the `brief` ones."""

    @abstractmethod
    def remarks(self, *, brief: bool = False) -> list[str]:
        """How to read `tables`, and what is missing from them."""

    @abstractmethod
    def records(self) -> list[dict[str, object]]:
        """Every number, as the rows of the CSV."""

    @abstractmethod
    def summary(self) -> dict[str, object]:
        """What `--json` prints."""

    @abstractmethod
    def figure(self) -> "Figure":
        """The findings, drawn."""

    @property
    def failure(self) -> str:
        """What went wrong, if anything did. The command then ends with it, and with status 1."""
        return ""

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the report's files into `folder`: all of them, or none."""
        write_reports([self], folder)

    @classmethod
    def file_names(cls) -> list[str]:
        """The files whose names are known before the study has run."""
        fixed = [name for name in cls.extras if not set(name) & set("*?[")]
        return [f"{cls.stem}.{suffix}" for suffix in cls.formats] + fixed

    def record_table(self) -> Table:
        """The CSV."""
        return Table.from_records(self.records())

    def caption(self, table: Table) -> str:
        """What a paper must say above one of `tables`."""
        return table.title

    def footnotes(self, table: Table) -> list[str]:
        """What a paper must say beneath one of `tables`."""
        return []

    def page(self, figure: "Figure") -> Iterable[Block]:
        """The blocks of the HTML page. `figure` is that of `figure()`, already drawn."""
        return [figure, *self.tables(), *self.remarks()]

    def write_extras(self, staging: Path) -> None:  # noqa: B027
        """Write the files of `extras` into `staging`. Most reports have none."""

    def __repr__(self) -> str:
        return f"<{self.title}: see tables(), remarks(), figure(), summary() and write(folder)>"

    def _repr_html_(self) -> str:
        return html_fragment([*self.tables(brief=True), *self.remarks(brief=True)])


class CaseReport(Report):
    """A report about one case. Its page starts with the keys of that case."""

    case: Case

    def caption(self, table: Table) -> str:
        return f"{table.title}. {describe(self.case)}"

    def page(self, figure: "Figure") -> Iterable[Block]:
        keys = Table(["key", "value"], list(settings(self.case).items()), "The case")
        return [keys, *super().page(figure)]


def write_reports(
    reports: Sequence[Report], folder: str | os.PathLike[str], stale: Iterable[str] = ()
) -> None:
    """Write `reports` as one change of `folder`, and remove fpgame's files that match `stale`."""
    for report in reports:
        if not isinstance(report, Report):
            raise InputError(f"expected the result of a study, not a {type(report).__name__}")
    names = [name for report in reports for name in report.file_names()]
    extras = [pattern for report in reports for pattern in report.extras]
    with output_folder(folder, names, stale=[*extras, *stale]) as staging:
        for report in reports:
            _write_files(report, staging)


def _write_files(report: Report, staging: Path) -> None:
    from fpgame.plots.style import png_of

    paths = {suffix: staging / f"{report.stem}.{suffix}" for suffix in report.formats}
    if "csv" in paths:
        report.record_table().write_csv(paths["csv"])
    if "tex" in paths:
        source = latex_tables(report.tables(), report.footnotes, report.caption, report.stem)
        paths["tex"].write_text(source, encoding="utf-8")
    # Drawing is most of the time of a small study, so the figure is laid out and rendered once.
    figure = report.figure()
    image = png_of(figure)
    figure.set_layout_engine(None)  # With "none", `savefig` would still draw twice.
    if "png" in paths:
        paths["png"].write_bytes(image)
    if "pdf" in paths:
        figure.savefig(paths["pdf"])
    if "html" in paths:
        write_report(paths["html"], report.title, report.page(figure), {figure: image})
    report.write_extras(staging)


def strategy_labels(case: Case) -> list[str]:
    """A name for each entry of the groups' strategies, when those are laid end to end."""
    return [
        f"{name}: {action}" if len(case.groups) > 1 else action
        for name, group in case.groups.items()
        for action in group.actions
    ]


def limit_remarks(case: Case) -> list[str]:
    """What a study of the limit h → 0 must say of a case that gives a step."""
    if case.step is None:
        return []
    return [f"This is the limit h → 0, as asked for; learning.step = {case.step:g} is not used."]


def settings(section: Section) -> dict[str, str]:
    """Every key of a case, or of any other section, dotted, with its value as text."""
    longest = 300  # A table of samples would fill the page.

    def entries(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in table.items():
            if isinstance(value, Mapping):
                yield from entries(value, f"{prefix}{key}.")
            elif value is not None:
                text = _text(value)
                yield prefix + key, text if len(text) < longest else text[:longest] + "…"

    return dict(entries(section.table(), ""))


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value.cell_count} cells" if isinstance(value, Mesh) else str(value)
