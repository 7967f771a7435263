"""Information criteria by number of classes."""

lazy from matplotlib.figure import Figure

from causalca.classes.enumeration import Comparison
from causalca.report import canvas
from causalca.report.comparisons import choices, heading

_PLOTTED = ("bic", "sabic", "aic", "caic", "awe")
_PLOTTED_FOR_SURVEYS = ("dbic", "daic", "bic", "sabic", "aic")


def elbow(result: Comparison) -> Figure:
    table, lowest = result.table.set_index("classes"), choices(result)
    plotted = _PLOTTED_FOR_SURVEYS if "dbic" in table else _PLOTTED
    figure = canvas.new_figure(6.5, 4.6)
    axes, handles = figure.subplots(), []
    for series, name in enumerate(plotted):
        handles.append(canvas.dots(axes, table.index, table[name], series))
        handles[-1].set(linestyle=canvas.dashes(series), linewidth=1.2)
    points = [lowest[name] for name in plotted], [table[name].min() for name in plotted]
    handles += axes.plot(*points, "o", color="0.2", fillstyle="none", markersize=11)
    canvas.tidy(axes)
    axes.set_xticks(
        table.index, [f"{k}" if k in result.fits else f"{k}\nno fit" for k in table.index]
    )
    axes.set_xlim(table.index[0] - 0.4, table.index[-1] + 0.4)
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    axes.set(xlabel="Number of classes", ylabel="Information criterion (lower is better)")
    canvas.legend(figure, handles, [*map(heading, plotted), "Lowest"])
    return figure
