"""Draws the rates as bars."""

from __future__ import annotations

from pathlib import Path


def rounded(rate: float) -> str:
    """To three figures, which is already more than a second run repeats."""
    return f"{float(f'{rate:.3g}'):,.0f}"


def draw(rates: dict[str, dict[str, float]], path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    from matplotlib import pyplot

    races = {name: found for name, found in rates.items() if not name.startswith("PostgreSQL")}
    heights = [len(found) + 1 for found in races.values()]
    figure, axes = pyplot.subplots(
        len(races),
        squeeze=False,
        figsize=(8, 0.24 * sum(heights) + 0.6),
        height_ratios=heights,
        layout="constrained",
    )
    for (axis,), (name, found) in zip(axes, races.items(), strict=True):
        names = sorted(found, key=found.__getitem__)
        colours = ["#1f5fbf" if who.startswith("statechart") else "#a9b1bc" for who in names]
        axis.bar_label(axis.barh(names, [found[who] for who in names], color=colours), fmt=rounded, padding=3)
        axis.set_title(name, loc="left", fontweight="bold", fontsize=9, pad=2)
        axis.set(xticks=[], xlim=(0, max(found.values()) * 1.14))
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
    figure.suptitle("Events a second (each panel has its own linear scale)")
    figure.savefig(path, dpi=110)
