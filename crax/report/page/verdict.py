"""The page's first screen: a verdict on each problem and on all of them, with its reasons for caution."""

from typing import Any

import pandas as pd

from crax.report.contents import Report
from crax.report.looks import full_name
from crax.report.page.judge import Judge, Verdict, in_brief, listed, ranked
from crax.report.wording import aggregate_cells, summary_cells
from crax.storage.results import CONDITION


def verdicts(report: Report, names: pd.Series) -> dict[str, Verdict]:
    """By problem. `names` has a name for each row of the summary."""
    summary, found = report.summary, {}
    summary = summary.assign(
        name=names, score=summary_cells(report)["Final"], ended=summary["n"] + summary["failed"]
    )
    for problem, own in summary.groupby("problem", sort=False):
        curves = own[[*CONDITION, "metric"]].merge(report.curves)["mean"]
        scores, optimum = pd.Series([*curves, *own["final_mean"]]), report.optima.get(problem)
        to_learn = optimum.scale if optimum else scores.max() - scores.min()
        judge = Judge(report.comparisons[report.comparisons["problem"] == problem], to_learn)
        rows = list(ranked(own).itertuples())
        cautions = [*_without_reference(report, judge, rows), *_cautions(rows)]
        found[problem] = judge.verdict(rows)._replace(cautions=cautions)
    return found


def overall_verdict(report: Report) -> Verdict | None:
    """Among the methods that have a score on every problem, if there are several."""
    if not (overall := report.aggregate) or overall.improvement.empty:
        return None
    scores, entry = overall.scores, ["method", "variant"]
    ended = overall.normalised.groupby([*entry, "problem"]).size().groupby(entry).min()
    scores = scores.join(ended.rename("ended").astype("Int64"), on=entry).assign(
        name=[*map(full_name, scores["method"], scores["variant"], strict=True)],
        score=aggregate_cells(overall)["IQM"],
        final_mean=scores["iqm"],
        final_se=(scores["iqm_high"] - scores["iqm_low"]) / 4,
    )
    rows, judge = list(ranked(scores[scores["iqm"].notna()]).itertuples()), Judge(overall.improvement, 1)
    cautions = _without_reference(report, judge, rows)
    if len(partial := scores[scores["iqm"].isna()]):
        cautions.append(f"Not scored on every problem, and so left out: {in_brief(list(partial['name']))}.")
    if report.summary["note"].any() or report.summary["missing"].any():
        cautions.append("The cautions on each problem apply here too.")
    return judge.verdict(rows)._replace(cautions=cautions)


def _without_reference(report: Report, judge: Judge, rows: list[Any]) -> list[str]:
    """The true belief is what the other methods try to learn, so its win leaves the question open."""
    exact = [own.get("representation", {}).get("name") == "belief" for own in report.runs["settings"]]
    references = set(report.runs.loc[exact, "method"])
    rest = [row for row in rows if row.method not in references]
    if rows[0].method not in references or len(rest) < 2:
        return []
    return [
        f"{rows[0].name} is a reference, as it is given the problem's model. "
        f"Among the others: {judge.verdict(rest).headline}."
    ]


def _cautions(rows: list[Any]) -> list[str]:
    found = [f"{row.name} has {row.variant}." for row in rows[:2] if row.variant]
    if missing := [f"{row.name} ({row.missing}, of {row.seeds:,})" for row in rows if row.missing]:
        found.append(f"Seeds without a score: {in_brief(missing)}.")
    if all(row.solved == 0 and not row.unclear for row in rows):
        found.append("No seed of any method solves this problem.")
    if len({row.steps for row in rows}) > 1:
        found.append("The methods were trained for different numbers of steps.")
    for note in dict.fromkeys(row.note for row in rows if row.note):
        noted = [row for row in rows if row.note == note]
        found.append(f"{'All methods' if len(noted) == len(rows) > 1 else listed(noted)}: {note}.")
    return found
