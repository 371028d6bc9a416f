"""`covey.report`: the page of a flight, or one that compares runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from covey.errors import InputError
from covey.files import check_output_file
from covey.recordings.log import PAGE, is_flight
from covey.reports.page import is_our_page

SEVERAL = "comparison.html"


@dataclass(frozen=True)
class Report:
    page: Path
    text: str = field(repr=False)  # what the command prints
    data: dict[str, Any] = field(repr=False)  # what `--json` prints: a flight's summary, or the comparison
    figures: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return "\n".join([self.text, f"report: {self.page}", *(f"figure: {path}" for path in self.figures)])


def report(
    *folders: str | Path,
    out: str | Path | None = None,
    metric: str | None = None,
    figures: str | Path | None = None,
    figure_format: str | None = None,
    task: str | None = None,
    overwrite: bool = False,
) -> Report:
    """`folders` are one flight, or any runs and sweeps.

    Without `out`, Covey's own page in the default place is rebuilt. Any other file needs `overwrite`.
    `figures` is a folder for PDF or SVG figures. A user's `task` must be named for its baselines to be drawn.
    """
    if figures is None and (figure_format or task):
        raise InputError(f"{'--task' if task else '--format'} is for figures: add --figures DIR")
    paths = [Path(folder) for folder in folders]
    if not paths:
        raise InputError("name a flight, or the runs or sweeps to compare")
    page = Path(out) if out else paths[0] / PAGE if len(paths) == 1 else Path(SEVERAL)
    if page.suffix != ".html" or page.is_dir():
        raise InputError(f"--out takes a file ending in .html, not {page}")
    if page.exists() and not (overwrite or is_our_page(page)):
        raise InputError(
            f"{page} exists and is not a Covey report: choose another --out, or pass --overwrite"
        )
    check_output_file(page, overwrite or not out)
    if flight := next(filter(is_flight, paths), None):
        from covey.recordings.summary import format_summary
        from covey.reports.flight_page import write_flight_report

        if len(paths) > 1 or metric:
            raise InputError(f"{flight} is a flight: it is reported alone, with all of its scores")
        if figures is not None:
            raise InputError(f"{flight} is a flight, and --figures draws training runs")
        summary = write_flight_report(flight, page)
        return Report(page, format_summary(summary), summary)

    from covey.reports.comparison import compare, format_comparison, write_comparison
    from covey.reports.variants import read_variants

    variants = read_variants(paths)
    comparison = compare(variants, metric)
    drawn = []
    if figures is not None:
        from covey.reports.figures import write_figures

        drawn = write_figures(
            comparison,
            variants,
            Path(figures),
            file_format=figure_format or "pdf",
            own_task=task,
            overwrite=overwrite,
        )
    write_comparison(comparison, page)
    return Report(page, format_comparison(comparison, bool(drawn)), comparison, tuple(drawn))
