"""`covey.sweep`: a sweep's training, then the comparison of its runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.errors import CoveyError, InputError
from covey.reports.report import Report, report
from covey.sweeps.request import parse_request
from covey.sweeps.sweep import train_sweep


def sweep(
    task: str,
    out: str | Path,
    *,
    seeds: int | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    site: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Report:
    """Train every combination in `grid` with each seed, and compare them.

    `options` are as for `train`, except that `workers` is how many runs go at once. The config key of that
    name goes in `config`.
    """
    request = parse_request(task, config, options, seeds, grid or {}, site)
    runs = train_sweep(
        Path(out), request, address=address, workers=workers, resume=resume, overwrite=overwrite, quiet=quiet
    )
    failed = [run for run in runs if run.error]
    if not failed:
        return report(out)
    if any(run.finished for run in runs):
        report(out)
    kind = InputError if all(isinstance(run.error, InputError) for run in failed) else CoveyError
    first = f"{failed[0].trial.folder}: {failed[0].error}"
    raise kind(f"{len(failed)} of {len(runs)} runs failed, and --resume tries them again. {first}")
