"""Which method won on a problem, and how sure that is, in words that claim no more than the seeds show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from crax.report.contents import Report
from crax.report.wording import ABSENT, summary_cells
from crax.storage.results import CONDITION

NEGLIGIBLE = 0.01  # of what there is to learn
FEWEST = 4  # seeds. With fewer, even scores that do not overlap leave the interval short of a win
NAMED = 3  # methods in one sentence

WINNER, TIED, LEADS = "winner", "tied", "leads"


class Verdict(NamedTuple):
    headline: str
    evidence: str
    marks: dict[int, str]  # WINNER, TIED or LEADS, by the summary's row
    cautions: Sequence[str] = ()


def ranked(summary: pd.DataFrame) -> pd.DataFrame:
    """By mean score, but those come last whose mean leaves out most of the seeds that ended."""
    keys = summary.assign(failing=summary["failed"] > summary["n"], unscored=summary["n"] == 0)
    return keys.sort_values(
        ["unscored", "failing", "final_mean"], ascending=[True, True, False], kind="stable"
    )


def verdicts(report: Report, names: pd.Series) -> dict[str, Verdict]:
    """By problem. `names` has a name for each row of the summary."""
    summary, found = report.summary.assign(name=names, score=summary_cells(report)["Final"]), {}
    for problem, own in summary.groupby("problem", sort=False):
        rows, judge = list(ranked(own).itertuples()), _Judge(report, problem)
        verdict, cautions = judge.verdict(rows), _cautions(rows)
        informed = judge.informed(rows)
        if (rest := [row for row in rows if row not in informed])[1:] and rows[0] in informed:
            cautions.insert(
                0,
                f"{rows[0].name} is a reference, as it is given the problem's model. "
                f"Among the others: {judge.verdict(rest).headline}.",
            )
        found[problem] = verdict._replace(cautions=cautions)
    return found


class _Judge:
    def __init__(self, report: Report, problem: str) -> None:
        self.runs, summary, pairs = (
            table[table["problem"] == problem] for table in (report.runs, report.summary, report.comparisons)
        )
        self.pairs = {(p.method, p.variant, p.other_method, p.other_variant): p for p in pairs.itertuples()}
        scores = summary[[*CONDITION, "metric"]].merge(report.curves)["mean"]
        scores, optimum = pd.Series([*scores, *summary["final_mean"]]), report.optima.get(problem)
        self.margin = NEGLIGIBLE * (optimum.scale if optimum else scores.max() - scores.min())

    def informed(self, rows: list[Any]) -> list[Any]:
        """Those whose φ is the true belief."""
        exact = [own.get("representation", {}).get("name") == "belief" for own in self.runs["settings"]]
        keys = set(self.runs.loc[exact, ["method", "variant"]].itertuples(index=False, name=None))
        return [row for row in rows if (row.method, row.variant) in keys]

    def verdict(self, rows: list[Any]) -> Verdict:
        """`rows` are the summary's, ranked."""
        best, *others = rows
        if not best.n:
            waiting = any(row.unfinished for row in rows)
            return Verdict("No result yet" if waiting else "No result", "No seed has a final score.", {})
        score = f"{best.name} scores {best.score} on {_seeds(best.n)}"
        if not others:
            return Verdict("Nothing to compare", f"Only one method was trained. {score}.", {})
        if not (rivals := [row for row in others if self._pair(best, row)]):
            return Verdict("Too early to say", f"{score}, and no other method has a score.", {})

        close = [row for row in rivals if not self._beats(best, row)]
        so_far = any(row.unfinished for row in rows)
        if tied := [row for row in close if self._alike(best, row)]:
            return self._tie(score, [best, *tied], [row for row in close if row not in tied], so_far)
        rival = close[0] if close else min(rivals, key=lambda row: self._pair(best, row).low)
        evidence, pair = self._evidence(score, best, rival), self._pair(best, rival)
        seeds = min(pair.n, pair.other_n)
        if not close and not so_far:
            return Verdict(f"{best.name} wins", evidence, {best.Index: WINNER})
        if not close:
            headline = f"{best.name} is ahead so far"
        elif seeds < FEWEST:
            headline = (
                f"{best.name} leads, but {_seeds(seeds)} {'is' if seeds == 1 else 'are'} too few to be sure"
            )
        else:
            headline = f"No clear winner: {best.name} cannot be told from {_listed(close)}"
        return Verdict(headline, evidence, {best.Index: LEADS})

    def _tie(self, score: str, tied: list[Any], close: list[Any], so_far: bool) -> Verdict:
        headline = f"{_listed(tied)} tie" + " so far" * so_far
        evidence = (
            f"{score}, and {tied[-1].name} {tied[-1].score} on {_seeds(tied[-1].n)}, "
            f"which is within {NEGLIGIBLE:.0%} of what there is to learn."
        )
        if not all(row.n >= FEWEST and 2 * row.final_se <= self.margin for row in tied):
            evidence += " More seeds could still part them."
        if close:
            evidence += f" The seeds cannot tell {_listed(close)} from them either."
        return Verdict(headline, evidence, {row.Index: TIED for row in tied})

    def _pair(self, row: Any, other: Any) -> Any:
        return self.pairs.get((row.method, row.variant, other.method, other.variant))

    def _alike(self, row: Any, other: Any) -> bool:
        return row.failing == other.failing and abs(row.final_mean - other.final_mean) <= self.margin

    def _beats(self, row: Any, other: Any) -> bool:
        return self._pair(row, other).low > 0.5 and not self._alike(row, other)

    def _evidence(self, score: str, best: Any, rival: Any) -> str:
        pair = self._pair(best, rival)
        theirs = f"{rival.score} on {_seeds(rival.n)}" if rival.score != ABSENT else "has no score"
        scores = f"{score}, and {rival.name} {theirs}."
        if pd.isna(pair.low):
            return f"{scores} Another seed could turn that round."
        return (
            f"{scores} A seed of the first beats one of the second {pair.probability:.0%} of the time "
            f"(95% interval: {pair.low:.0%} to {pair.high:.0%})."
        )


def _cautions(rows: list[Any]) -> list[str]:
    found = [f"{row.name} has {row.variant}." for row in rows[:2] if row.variant]
    if missing := [f"{row.name} ({row.missing} of {_seeds(row.seeds)})" for row in rows if row.missing]:
        found.append(f"Without a score: {_few(missing)}.")
    if all(row.solved == 0 and not row.unclear for row in rows):
        found.append("No seed of any method solves this problem.")
    if len({row.steps for row in rows}) > 1:
        found.append("The methods were trained for different numbers of steps.")
    for note in dict.fromkeys(row.note for row in rows if row.note):
        noted = [row for row in rows if row.note == note]
        found.append(f"{'All' if len(noted) == len(rows) > 1 else _listed(noted)}: {note}.")
    return found


def _seeds(count: int) -> str:
    return "one seed" if count == 1 else f"{count:,} seeds"


def _listed(rows: list[Any]) -> str:
    return _few([row.name for row in rows])


def _few(names: list[str]) -> str:
    *first, last = [*names[:NAMED], f"{len(names) - NAMED} more"] if len(names) > NAMED + 1 else names
    return f"{', '.join(first)} and {last}" if first else last
