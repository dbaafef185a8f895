"""Which method won, and how sure that is, in words that claim no more than the seeds show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from crax.report.wording import ABSENT

NEGLIGIBLE = 0.01  # of what there is to learn
FEWEST = 4  # seeds. With fewer, even scores that do not overlap leave a problem's interval short of a win
NAMED = 3  # methods in one sentence

WINNER, TIED, LEADS = "winner", "tied", "leads"


class Verdict(NamedTuple):
    headline: str
    evidence: str
    marks: dict[int, str]  # WINNER, TIED or LEADS, by the table's index
    cautions: Sequence[str] = ()


def ranked(scores: pd.DataFrame, by: str = "final_mean") -> pd.DataFrame:
    """The best first, but those come last that failed in most of the seeds that ended."""
    keys = scores.assign(failing=scores["failed"] > scores["n"], unscored=scores[by].isna())
    return keys.sort_values(["unscored", "failing", by], ascending=[True, True, False], kind="stable")


class Judge:
    """Of rows like the summary's that also have a `name`, a `score` in words, and the seeds that `ended`."""

    def __init__(self, comparisons: pd.DataFrame, to_learn: float) -> None:
        pairs = comparisons.itertuples()
        self.pairs = {(p.method, p.variant, p.other_method, p.other_variant): p for p in pairs}
        self.margin = NEGLIGIBLE * to_learn

    def verdict(self, rows: list[Any]) -> Verdict:
        """`rows` are those of a `ranked` table."""
        best, *others = rows
        if not best.n:
            waiting = any(row.unfinished for row in rows)
            return Verdict("No result yet" if waiting else "No result", "No seed has a final score.", {})
        score = f"{best.name} scores {best.score} on {in_seeds(best.n)}"
        if not others:
            return Verdict("Nothing to compare", f"Only one method was trained. {score}.", {})
        if not (rivals := [row for row in others if self._pair(best, row)]):
            return Verdict("Too early to say", f"{score}, and no other method has a score.", {})

        close = [row for row in rivals if not self._beats(best, row)]
        so_far = any(row.unfinished for row in rows)
        if tied := [row for row in close if self._alike(best, row)]:
            return self._tie(score, [best, *tied], [row for row in close if row not in tied], so_far)
        rival = close[0] if close else min(rivals, key=lambda row: self._pair(best, row).low)
        evidence, seeds = self._evidence(score, best, rival), min(best.ended, rival.ended)
        if not close and not so_far:
            return Verdict(f"{best.name} wins", evidence, {best.Index: WINNER})
        if not close:
            headline = f"{best.name} is ahead so far"
        elif seeds < FEWEST:
            headline = (
                f"{best.name} leads, but {in_seeds(seeds)} {'is' if seeds == 1 else 'are'} too few to be sure"
            )
        else:
            headline = f"No clear winner: {best.name} leads, but does not reliably beat {listed(close)}"
        return Verdict(headline, evidence, {best.Index: LEADS})

    def _tie(self, score: str, tied: list[Any], close: list[Any], so_far: bool) -> Verdict:
        headline = f"{listed(tied)} tie" + " so far" * so_far
        evidence = (
            f"{score}, and {tied[-1].name} {tied[-1].score} on {in_seeds(tied[-1].n)}, "
            f"which is within {NEGLIGIBLE:.0%} of what there is to learn."
        )
        if not all(row.ended >= FEWEST and 2 * row.final_se <= self.margin for row in tied):
            evidence += " More seeds could still part them."
        if close:
            evidence += f" {tied[0].name} does not reliably beat {listed(close)} either."
        return Verdict(headline, evidence, {row.Index: TIED for row in tied})

    def _pair(self, row: Any, other: Any) -> Any:
        return self.pairs.get((row.method, row.variant, other.method, other.variant))

    def _alike(self, row: Any, other: Any) -> bool:
        return row.failing == other.failing and abs(row.final_mean - other.final_mean) <= self.margin

    def _beats(self, row: Any, other: Any) -> bool:
        return self._pair(row, other).low > 0.5 and not self._alike(row, other)

    def _evidence(self, score: str, best: Any, rival: Any) -> str:
        pair = self._pair(best, rival)
        theirs = f"{rival.score} on {in_seeds(rival.n)}" if rival.score != ABSENT else "has no score"
        scores = f"{score}, and {rival.name} {theirs}."
        if pd.isna(pair.low):
            return f"{scores} Another seed could turn that round."
        return (
            f"{scores} A seed of the first beats one of the second {pair.probability:.0%} of the time "
            f"(95% interval: {pair.low:.0%} to {pair.high:.0%})."
        )


def in_seeds(count: int) -> str:
    return "one seed" if count == 1 else f"{count:,} seeds"


def listed(rows: list[Any]) -> str:
    return in_brief([row.name for row in rows])


def in_brief(names: list[str]) -> str:
    *first, last = [*names[:NAMED], f"{len(names) - NAMED} more"] if len(names) > NAMED + 1 else names
    return f"{', '.join(first)} and {last}" if first else last
