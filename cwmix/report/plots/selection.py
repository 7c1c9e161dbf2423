"""A criterion against the number of components."""

from typing import Any

import numpy as np
import pandas as pd

from cwmix.errors import InputError
from cwmix.report.plots import style


def plot_selection(table: pd.DataFrame, criterion: str = "bic", ax: Any = None) -> Any:
    """Draw a line for each model of a search, and ring the winner.

    Parameters
    ----------
    table : DataFrame
        A `Selection.table`.
    criterion : str
        The column to draw. Smaller is better.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = table.assign(value=table[criterion].where(np.isfinite(table[criterion])))
    scored = table.dropna(subset="value")
    if scored.empty:
        raise InputError(f"No candidate has a finite {criterion}. Try another criterion.")
    # Of equals, the one that the search itself chose.
    winner = scored.sort_values(["value", "best"], ascending=[True, False]).iloc[0]
    models = list(table["model"].unique())
    # With a single k the lines would be points on top of each other.
    by_model = table["k"].nunique() == 1 and len(models) > 1

    ax, entries = style.axes(ax), []
    for i, model in enumerate(models):
        own = table[table["model"] == model].sort_values("k")
        (line,) = ax.plot(
            np.full(len(own), i) if by_model else own["k"],
            own["value"],
            color=style.colour(i),
            marker=style.marker(i),
            ls=style.dashes(i),
            lw=1.1,
            ms=5,
        )
        entries.append((line, str(model)))
    place = models.index(winner["model"]) if by_model else winner["k"]
    ax.plot(place, winner["value"], "o", ms=14, mfc="none", mec=style.INK, mew=1.5)
    style.label(
        ax, "model" if by_model else "components, k", f"{criterion.upper()} (smaller is better)"
    )
    style.full_numbers(ax.yaxis)
    if by_model:
        style.name_ticks(ax.xaxis, models)
    else:
        style.whole_ticks(ax.xaxis)
        style.legend(ax, entries)
    absent = len(table) - len(scored)
    style.caption(
        ax,
        f"Best (ringed): {winner['model']} with k = {winner['k']}.",
        f"{absent} of {len(table)} candidates have no value." if absent else "",
    )
    return ax
