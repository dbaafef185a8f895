"""Tables as CSV, Markdown and LaTeX. Whatever a label holds, it stays text."""

import re
from collections.abc import Iterator
from itertools import chain

import pandas as pd

from crax.report.contents import Report
from crax.report.wording import (
    aggregate_cells,
    by_problem,
    comparison_cells,
    diagnosis_cells,
    heading,
    measure_cells,
    pair_cells,
    scale_cells,
    score_title,
    summary_cells,
    telling,
)

Table = tuple[str, str, pd.DataFrame]  # a title, a caption and cells

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after a row's end they would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "±": r"$\pm$",
        "−": "$-$",
        "φ": r"$\phi$",
        "²": "$^2$",
    }
)


def csv(table: pd.DataFrame) -> str:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    texts = table.select_dtypes(exclude="number")
    safe = {name: text.replace(r"^(\s*[=+\-@])", r"'\1", regex=True) for name, text in texts.items()}
    return table.assign(**safe).to_csv(index=False, lineterminator="\n")


def markdown(report: Report) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", " ".join(text.split()))

    parts = []
    for title, caption, table in chain(_tables(report), of_diagnoses(report)):
        head, *body = (" | ".join(map(escape, row)) for row in [table.columns, *table.to_numpy()])
        rows = (f"| {row} |" for row in [head, " | ".join(["---"] * table.shape[1]), *body])
        parts += [f"## {escape(title)}", escape(caption), "\n".join(rows)]
    return "\n\n".join(parts) + "\n"


def latex(report: Report) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX))

    lines = [r"% Needs \usepackage{adjustbox,booktabs}"]
    for title, caption, table in _tables(report):
        head, *body = (" & ".join(map(escape, row)) + r" \\" for row in [table.columns, *table.to_numpy()])
        lines += [
            "",
            r"\begin{table}\centering",
            rf"\caption{{{escape(title)}. {escape(caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}\end{adjustbox}\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _tables(report: Report) -> Iterator[Table]:
    return chain(of_scores(report), of_aggregate(report), of_comparisons(report), of_measures(report))


def of_scores(report: Report) -> Iterator[Table]:
    for problem, table in by_problem(summary_cells(report), report.summary["problem"]):
        greedy = ", the same with the likeliest actions (Greedy)," * ("Greedy" in table)
        caption = (
            f"{score_title(report, problem)} (Final){greedy} and over all of training (AUC), for the n "
            "finished seeds: mean ± 2 SE, and interquartile mean (IQM) with its 95% interval if the seeds "
            "support one."
        )
        yield heading(report, problem), caption, table


def of_aggregate(report: Report) -> Iterator[Table]:
    if not (overall := report.aggregate):
        return
    scores = (
        "Normalised final scores, where each problem counts the same: the interquartile mean (IQM) and the "
        "mean, with 95% intervals from a bootstrap over each problem's seeds. A failed seed counts as the "
        "floor, or as the problem's worst score if that is lower."
    )
    scales = "A normalised score is 0 at the problem's floor, and 1 at its ceiling."
    odds = (
        "The probability that a seed of one method ends above a seed of another on a random problem, with "
        "its 95% interval. A failed seed loses."
    )
    for title, caption, cells in (
        ("All problems", scores, aggregate_cells(overall)),
        ("All problems: floors and ceilings", scales, scale_cells(overall)),
        ("All problems: probability of improvement", odds, pair_cells(overall.improvement)),
    ):
        if len(cells):
            yield title, caption, telling(cells)


def of_diagnoses(report: Report) -> Iterator[Table]:
    caption = (
        "A stuck seed has stopped improving well below the optimum or its peers, or has never improved. "
        "A collapsed one has lost over half of its gain. The cause is inferred from what was logged."
    )
    if len(report.diagnoses):
        yield "Seeds that did not learn", caption, telling(diagnosis_cells(report))


def of_comparisons(report: Report) -> Iterator[Table]:
    for problem, table in by_problem(comparison_cells(report), report.comparisons["problem"]):
        caption = (
            f"{score_title(report, problem)}: the probability that a seed of one method ends above "
            "a seed of another, with its 95% interval. A failed seed loses."
        )
        yield f"{problem}: comparisons", caption, table


def of_measures(report: Report) -> Iterator[Table]:
    caption = (
        "At the end of training: mean ± 2 SE over the seeds that reached it, and in brackets, untrained."
    )
    cells = measure_cells(report)
    for problem, table in by_problem(cells.drop(columns="problem"), cells["problem"]):
        yield f"{problem}: measures of φ", caption, table
