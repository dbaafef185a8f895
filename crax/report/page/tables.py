"""The report's tables for the page: ranked, and with each method under the name that it has in the charts."""

from typing import Any

import pandas as pd

from crax.report import tables
from crax.report.contents import Report
from crax.report.looks import Look
from crax.report.page.judge import Verdict, ranked
from crax.storage.results import CONDITION
from crax.storage.settings import flatten

FIRST = ("Method", "n", "Final", "Gap", "Solved", "Missing")  # so that a narrow window shows them
LAST = ("Variant", "Its variant")  # as they can be long

Data = dict[str, Any]
Looks = dict[tuple[str, str], Look]


def page_tables(
    report: Report, looks: Looks, verdicts: dict[str, Verdict], overall: Verdict | None
) -> dict[str, list[Data]]:
    def in_rank(table: tables.Table, order: pd.Index, marks: dict[int, str]) -> Data:
        title, caption, cells = table
        rows = order[order.isin(cells.index)]
        return _named(title, caption, cells.loc[rows], looks) | {"marks": [*map(marks.get, rows)]}

    order = ranked(report.summary).index
    marks = {row: mark for verdict in verdicts.values() for row, mark in verdict.marks.items()}
    aggregate = []
    if report.aggregate and len(report.aggregate.profiles):
        scores, *others = tables.of_aggregate(report)
        aggregate = [
            in_rank(scores, ranked(report.aggregate.scores, "iqm").index, overall.marks if overall else {})
        ]
        aggregate += [_named(*table, looks) if "Method" in table[2] else _table(*table) for table in others]
    return {
        "summary": [in_rank(table, order, marks) for table in tables.of_scores(report)],
        "aggregate": aggregate,
        "diagnoses": [_named(*table, looks) for table in tables.of_diagnoses(report)],
        "comparisons": [_named(*table, looks) for table in tables.of_comparisons(report)],
        "measures": [_named(*table, looks) for table in tables.of_measures(report)],
        "settings": [_settings(name, own, looks) for name, own in report.runs.groupby("problem", sort=False)],
    }


def _named(title: str, caption: str, cells: pd.DataFrame, looks: Looks) -> Data:
    def keys(method: str, variant: str) -> list[tuple[str, str]]:
        return list(
            cells.reindex(columns=[method, variant], fill_value="").itertuples(index=False, name=None)
        )

    def names(keys: list[tuple[str, str]]) -> list[str]:
        return [looks[key].name if key in looks else key[0] for key in keys]

    # Over all problems, a method that has a look on each of them may have none.
    own, places = keys("Method", "Variant"), {key: n for n, key in enumerate(looks)}
    shown = cells.assign(Method=names(own))
    if "Beats" in cells:
        shown["Beats"] = names(keys("Beats", "Its variant"))
    shown = shown[sorted(shown, key=lambda name: (name in LAST) - (name in FIRST))]
    return _table(title, caption, shown) | {"looks": [*map(places.get, own)]}


def _settings(problem: str, runs: pd.DataFrame, looks: Looks) -> Data:
    runs = runs.drop_duplicates(CONDITION)
    table = pd.DataFrame([{key: str(value) for key, value in flatten(own)} for own in runs["settings"]])
    differing = table.columns[table.nunique().gt(1) & ~table.columns.str.endswith(".label")]
    names = [looks[run.method, run.variant].name for run in runs.itertuples()]
    table = table[differing].fillna("").set_axis(names).T.reset_index(names="Setting")
    return _table(problem if len(table) else f"{problem}: none", "", table)


def _table(title: str, caption: str, table: pd.DataFrame) -> Data:
    return {"title": title, "caption": caption, "head": [*table.columns], "rows": table.to_numpy().tolist()}
