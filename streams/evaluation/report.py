"""A study as a table and as a plot."""

from pathlib import Path

from rich import box
from rich.console import Group
from rich.table import Table

from sidecart.streams.evaluation.metrics import Estimate
from sidecart.streams.evaluation.study import METHODS, Study


def _cell(estimate: Estimate) -> str:
    return f"{estimate.mean:.3f}" + ("" if estimate.margin is None else f" ± {estimate.margin:.3f}")


def table(study: Study) -> Group:
    rows = Table("Slice", "Probes", "Method", f"Hit@{study.count}", f"NDCG@{study.count}", box=box.SIMPLE_HEAD)
    for label, part in study.slices.items():
        for name, scores in part.methods.items():
            heading = (label, f"{part.probes:,}") if name == METHODS[0] else ("", "")
            rows.add_row(*heading, name, _cell(scores.hit_rate), _cell(scores.ndcg))
        rows.add_section()
    return Group(
        f"Trained on {study.trained_on:,} events, tested on the next {study.tested_on:,}.",
        f"Probes: {study.method}.",
        rows,
        "± is a 95% interval over shoppers.",
        "Coverage: " + ", ".join(f"{name} {share:.1%}" for name, share in study.coverage.items()),
    )


def plot(study: Study, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    places, thickness = range(len(study.slices)), 1 / (len(METHODS) + 1)
    for axes, (metric, title) in zip(
        figure.subplots(1, 2, sharey=True), (("hit_rate", "Hit"), ("ndcg", "NDCG")), strict=True
    ):
        for number, name in enumerate(METHODS):
            values = [getattr(part.methods[name], metric) for part in study.slices.values()]
            bars = [place + (number - 1) * thickness for place in places]
            axes.barh(bars, [v.mean for v in values], thickness, xerr=[v.margin or 0 for v in values], label=name)
        axes.set_yticks(places, [f"{label}\n{part.probes:,} probes" for label, part in study.slices.items()])
        axes.set(xlabel=f"{title}@{study.count}, with 95% intervals", xlim=(0, None), ylim=(len(places) - 0.5, -0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS), frameon=False)
    figure.savefig(path, dpi=130)
