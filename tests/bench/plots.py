"""Results as Markdown tables and small SVG plots, as the manual has them."""
from typing import Sequence

from harness import Bench

Curves = dict[str, dict[float, float]]  # For each name, y by x.
COLOURS = ["#0072b2", "#d55e00", "#009e73"]


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 1 else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    return "" if value is None else str(value)


def print_table(title: str, header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    cells = [[format_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n  {title}")
    for row in cells:
        print("  |", " | ".join(text.ljust(width) for text, width in zip(row, widths)), "|", flush=True)


def write_plot(bench: Bench, name: str, panels: dict[str, Curves], x_label: str, y_label: str,
               columns: int = 0) -> None:
    """A curve named "A, B" is drawn dashed, in the colour of A."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9,
                                "axes.spines.top": False, "axes.spines.right": False})
    columns = columns or len(panels)
    rows = len(panels) // columns
    figure = Figure(figsize=(max(2.4 * columns, 7), 2.4 * rows + 0.3), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(rows, columns, squeeze=False).flat, panels.items()):
        families = list(dict.fromkeys(label.partition(",")[0] for label in curves))
        for label, points in curves.items():
            axes.plot(list(points), list(points.values()), "--" if "," in label else "-", label=label, linewidth=1.4,
                      color=COLOURS[families.index(label.partition(",")[0])])
        axes.set(title=title, xlabel=x_label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.axes[0].set_ylabel(y_label)
    figure.axes[-1].legend(frameon=False, fontsize=8)
    path = bench.build / "plots" / f"{name}.svg"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    print(f"  plotted in {path}")
