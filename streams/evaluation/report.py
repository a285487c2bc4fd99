"""The result of an evaluation: as data, as a table and as a plot."""

from io import StringIO
from pathlib import Path

from msgspec import Struct
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from sidecart.streams.evaluation.metrics import Decile, MeanEstimate, Scores

FORMAT = 1
METHODS = ("sidecart", "usual items", "bought together", "best sellers")


class Slice(Struct):
    """The scores on one kind of right answer, such as complements."""

    probes: int
    methods: dict[str, Scores]


class Example(Struct):
    """A list, by titles where the catalogue has them."""

    anchors: list[str]
    items: list[str]


class Evaluation(Struct):
    """Prints as a table. As JSON, it is the output of `sidecart evaluate --json`."""

    format: int
    method: str  # How the probes were made, in words.
    count: int  # The length of each list.
    trained_on: int  # Events.
    tested_on: int
    split_ts: int
    slices: dict[str, Slice]  # Those that have any probe.
    coverage: dict[str, float]  # The share of the items ever sold that each method showed.
    intents: dict[str, Slice]  # Each on its own probes, with whole carts.
    calibration: list[Decile]
    examples: list[Example]

    def __str__(self) -> str:
        Console(file=(text := StringIO()), width=100, force_jupyter=False, color_system=None).print(table(self))
        return text.getvalue()


def _cell(estimate: MeanEstimate) -> str:
    return f"{estimate.mean:.3f}" + ("" if estimate.margin is None else f" ± {estimate.margin:.3f}")


def _scores_table(what: str, parts: dict[str, Slice], count: int) -> Table:
    rows = Table(what, "Probes", "Method", f"Hit@{count}", f"NDCG@{count}", box=box.SIMPLE_HEAD)
    for label, part in parts.items():
        for name, scores in part.methods.items():
            heading = (label, f"{part.probes:,}") if name == METHODS[0] else ("", "")
            rows.add_row(*heading, name, _cell(scores.hit_rate), _cell(scores.ndcg))
        rows.add_section()
    return rows


def table(result: Evaluation) -> Group:
    deciles = Table("Mean chance", "Share bought", "Purchases", box=box.SIMPLE_HEAD)
    for decile in result.calibration:
        deciles.add_row(f"{decile.chance:.4f}", f"{decile.observed:.4f}", f"{decile.purchases:,}")
    # As Text, since a title may hold brackets that rich would take for markup.
    examples = (Text(f"{' + '.join(each.anchors[-3:])}\n    {'; '.join(each.items[:5])}") for each in result.examples)
    return Group(
        f"Trained on {result.trained_on:,} events, tested on the next {result.tested_on:,}.",
        f"Probes: {result.method}.",
        _scores_table("Slice", result.slices, result.count),
        "Each intent, on whole carts:",
        _scores_table("Intent", result.intents, result.count),
        "± is a 95% interval over shoppers.",
        "Coverage: " + ", ".join(f"{name} {share:.1%}" for name, share in result.coverage.items()),
        "\nListed items, in tenths by their chance:",
        deciles,
        "Some lists, under the newest items of their carts:\n",
        *examples,
    )


def plot(result: Evaluation, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    places, thickness = range(len(result.slices)), 1 / (len(METHODS) + 1)
    for axes, (metric, title) in zip(
        figure.subplots(1, 2, sharey=True), (("hit_rate", "Hit"), ("ndcg", "NDCG")), strict=True
    ):
        for number, name in enumerate(METHODS):
            values = [getattr(part.methods[name], metric) for part in result.slices.values()]
            bars = [place + (number - (len(METHODS) - 1) / 2) * thickness for place in places]
            axes.barh(bars, [v.mean for v in values], thickness, xerr=[v.margin or 0 for v in values], label=name)
        axes.set_yticks(places, [f"{label}\n{part.probes:,} probes" for label, part in result.slices.items()])
        axes.set(xlabel=f"{title}@{result.count}, with 95% intervals", xlim=(0, None), ylim=(len(places) - 0.5, -0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS), frameon=False)
    figure.savefig(path, dpi=130)
