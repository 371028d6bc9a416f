"""Compare two learners over several seeds, and draw the figures for a paper.

python examples/paper_figures.py out/paper

Run it again to finish a sweep that was stopped, or to redraw the figures.
"""

import sys
from pathlib import Path

import covey


def main(out: str | Path, seeds: int = 5, steps: int = 1_000_000) -> tuple[Path, ...]:
    sweep, figures = Path(out) / "sweep", Path(out) / "figures"
    covey.sweep("coverage", sweep, seeds=seeds, grid={"algo": ["ppo", "mappo"]}, steps=steps, resume=True)
    result = covey.report(sweep, figures=figures, figure_format="pdf", overwrite=True)
    print(result)

    # The baseline lines' scores, for the caption.
    [table] = result.data["tasks"]
    for name, score in table["variants"][0]["baselines"].items():
        print(f"{name}: {table['metric']} {score:.3f}")
    return result.figures


if __name__ == "__main__":
    main(sys.argv[1])
