"""An evaluation's curves as a picture. Needs the `plot` extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import IO

from cuilink.errors import OptionError
from indexer.evaluation.report import Evaluation

_FORMATS = ("png", "svg", "pdf")
_STYLES = (("Covered rows", "#0072b2", "o"), ("All rows", "#d55e00", "s"))


def plot_format(path: Path) -> str:
    """Raises OptionError if this plot cannot be made."""
    if find_spec("matplotlib") is None:
        raise OptionError("--plot needs matplotlib: pip install matplotlib")
    if (suffix := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise OptionError(f"--plot: the file's name must end in .{', .'.join(_FORMATS)}")
    return suffix


def plot(evaluation: Evaluation, file: IO[bytes], format: str) -> None:
    from matplotlib.figure import Figure

    panels = 2 if evaluation.calibration else 1
    figure = Figure(figsize=(5 * panels, 5), dpi=130, layout="constrained")
    figure.suptitle(
        f"Method {evaluation.options.method}: {evaluation.rows:,} rows, {evaluation.covered:,} covered"
    )
    axes = figure.subplots(1, panels, squeeze=False)[0]
    axes[0].set(title="Precision against share answered", xlabel="Share answered", ylabel="Precision")
    curves = evaluation.curve_covered, evaluation.curve
    fits = evaluation.calibration_covered, evaluation.calibration
    for (label, color, marker), curve, fit in zip(_STYLES, curves, fits, strict=True):
        style = {"color": color, "marker": marker, "markersize": 4}
        axes[0].plot([p.answered for p in curve], [p.precision for p in curve], label=label, **style)
        if fit:
            points = [each.confidence for each in fit.bins], [each.accuracy for each in fit.bins]
            axes[1].plot(*points, label=f"{label}, error {fit.error:.3f}", **style)
    if evaluation.calibration:
        axes[1].set(title="Calibration", xlabel="Confidence", ylabel="Share right")
        axes[1].plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="Perfect")
    for panel in axes:
        panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        panel.grid(alpha=0.25)
        panel.legend()
    figure.savefig(file, format=format)
