"""A report's numbers as a reader sees them, in print, in documents and on figures."""

import math
from collections import defaultdict
from itertools import zip_longest
from typing import Any

import pandas as pd

from crax.metrics.names import UNTRAINED, is_measure, measure_names, split_measure
from crax.report.aggregate import Aggregate
from crax.report.contents import Report
from crax.report.optima import EXACT, Optimum
from crax.storage.listing import spans
from crax.storage.results import CONDITION
from crax.storage.scores import BASES, BY_EVALUATION, BY_TRAINING
from crax.storage.store import FAILED
from crax.storage.variants import unequal_settings

ABSENT = "–"
SHOWN_FAILURES = 3  # for each condition
SHOWN_DIAGNOSES = 30
_WORDS = {"kl": "KL", "r2": "R²"}


def metric_title(metric: str) -> str:
    measure, role, untrained = split_measure(metric) or (metric, "", False)
    first, *rest = measure.replace("_", " ").strip().split(" ")
    title = " ".join([_WORDS.get(first, first.capitalize()), *(_WORDS.get(word, word) for word in rest)])
    return title + f", {role} encoder" * bool(role) + ", untrained" * untrained


def basis(summary: pd.DataFrame) -> str:
    """What these rows' final scores are means over."""
    kinds = set(summary["scored_by"]) - {""}
    if len(kinds) > 1:
        return f"{BASES[BY_EVALUATION]}, or for runs with no evaluation {BASES[BY_TRAINING]}"
    return BASES[kinds.pop() if kinds else BY_EVALUATION]


def score_title(report: Report, problem: str) -> str:
    own = report.summary[report.summary["problem"] == problem]
    return f"{metric_title(report.headlines[problem])} {basis(own)}"


def measure_cells(report: Report) -> pd.DataFrame:
    """The last measures as text: a row for each condition's encoders together, and for each apart."""
    curves = report.curves[report.curves["metric"].map(is_measure).astype(bool)]
    last = report.summary[[*CONDITION, "problem", "steps"]].merge(curves).query("step == steps")
    rows: dict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    for point in last.itertuples():
        measure, role, untrained = split_measure(point.metric)  # type: ignore[misc]
        rows[point.problem, point.method, point.variant, role][measure + UNTRAINED * untrained] = point
    cells = {
        metric_title(name): [
            _beside_untrained(row.get(name), row.get(name + UNTRAINED)) for row in rows.values()
        ]
        for name in measure_names(())
    }
    labels = pd.DataFrame(list(rows), columns=["problem", "Method", "Variant", "Encoder"])
    return labels.assign(**cells)


def _beside_untrained(point: Any, untrained: Any) -> str:
    before = f" ({_number(untrained.mean, 2)})" if untrained else ""
    return _mean(point.mean, point.se, 3) + before if point else ABSENT


def summary_cells(report: Report) -> pd.DataFrame:
    """The summary as text, with the same index. A problem's numbers all have the same decimals."""
    summary = report.summary
    sizes = summary.groupby("problem")[["final_mean", "optimum_low"]].transform("max").abs().max(axis=1)
    mixed, rows = set(summary["scored_by"]) >= BASES.keys(), []
    for row, size in zip(summary.itertuples(), sizes, strict=True):
        optimum = report.optima.get(row.problem)
        digits = _digits(size, optimum)
        gaps = [row.gap_low] if optimum and optimum.within(EXACT) else [row.gap_low, row.gap_high]
        never = "never" if row.n and pd.notna(row.target) and not row.unclear else ABSENT
        solved = f"{row.solved:.0%}" + f" ({row.unclear} unclear)" * bool(row.unclear)
        rows.append(
            {
                "Method": row.method,
                "Variant": row.variant,
                "n": f"{row.n} of {row.seeds}" if row.missing else str(row.n),
                "Final": _mean(row.final_mean, row.final_se, digits),
                "Greedy": _mean(row.greedy_mean, row.greedy_se, digits),
                "Final IQM": _interval(row.final_iqm, row.final_iqm_low, row.final_iqm_high, digits),
                "AUC": _mean(row.auc_mean, row.auc_se, digits),
                "AUC IQM": _interval(row.auc_iqm, row.auc_iqm_low, row.auc_iqm_high, digits),
                "Gap": " to ".join(_number(gap, digits) for gap in gaps if pd.notna(gap)) or ABSENT,
                "Solved": solved if pd.notna(row.solved) else ABSENT,
                "Steps to 90%": f"{row.steps_to_target:,}" if pd.notna(row.steps_to_target) else never,
                "Missing": row.missing,
                "Note": _note(row, mixed),
            }
        )
    return pd.DataFrame(rows, index=summary.index)


def _digits(size: float, optimum: Optimum | None) -> int:
    """Four figures of the scores, or of what there is to learn if an offset dwarfs that."""
    if optimum and optimum.scale and not optimum.scale / 100 < size < 100 * optimum.scale:
        size = optimum.scale
    return min(max(3 - math.floor(math.log10(size)), 0), 12) if size > 0 else 3


def _note(row: Any, mixed: bool) -> str:
    shares = {"episodes": row.cut_share, "greedy episodes": row.greedy_cut_share}
    cut = [f"{100 * share:.3g}% of {kind} cut short" for kind, share in shares.items() if share > 0]
    unevaluated = ["no evaluation"] * (mixed and row.scored_by == BY_TRAINING)
    return ", ".join(part for part in (row.note, *unevaluated, *cut) if part)


def comparison_cells(report: Report) -> pd.DataFrame:
    return pair_cells(report.comparisons)


def pair_cells(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair once, with the likelier winner first. Its two orders follow each other in `pairs`."""
    pairs = pairs[pairs["probability"].gt(0.5) | (pairs["probability"].eq(0.5) & (pairs.index % 2 == 0))]
    cells = pairs[["method", "variant", "other_method", "other_variant"]]
    cells = cells.set_axis(["Method", "Variant", "Beats", "Its variant"], axis=1)
    estimates = pairs[["probability", "low", "high"]].itertuples(index=False)
    return cells.assign(Probability=[_interval(p, low, high, 2) for p, low, high in estimates])


def aggregate_cells(overall: Aggregate) -> pd.DataFrame:
    scores = overall.scores
    lacks = ("no score on " + scores["lacks"]).where(scores["lacks"] != "", "")
    cells = {"Method": scores["method"], "Variant": scores["variant"]}
    cells["n"] = scores["n"].astype(str) + (" of " + scores["seeds"].astype(str)).where(
        scores["missing"] != "", ""
    )
    for title, name in ("IQM", "iqm"), ("Mean", "mean"):
        estimates = scores[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
        cells[title] = [_interval(value, low, high, 3) for value, low, high in estimates]
    cells["Missing"] = [
        ", ".join(filter(None, parts)) for parts in zip(scores["missing"], lacks, strict=True)
    ]
    return pd.DataFrame(cells)


def scale_cells(overall: Aggregate) -> pd.DataFrame:
    rows = []
    for row in overall.scales.itertuples():
        spread = row.ceiling - row.floor
        digits = _digits(spread, None)
        ends = (row.floor, row.floor_from), (row.ceiling, row.ceiling_from)
        note = (
            "" if spread > 0 else "left out, as " + ("these are equal" if spread == 0 else "it has no score")
        )
        rows.append(
            (
                row.problem,
                metric_title(row.metric),
                *(f"{_number(end, digits)} ({why})" for end, why in ends),
                note,
            )
        )
    return pd.DataFrame(rows, columns=["Problem", "Score", "Floor", "Ceiling", "Note"])


def diagnosis_cells(report: Report) -> pd.DataFrame:
    """A row for the seeds of a condition that share a symptom and a cause, with the first one's evidence."""
    keys = ["problem", "method", "variant", "symptom", "cause"]
    rows = []
    for (*condition, symptom, cause), own in report.diagnoses.groupby(keys, sort=False):
        first = own.iloc[0]
        evidence = f"seed {first['seed']}: " * (len(own) > 1) + first["evidence"]
        rows.append((*condition, spans(own["seed"]), symptom, cause, evidence))
    return pd.DataFrame(
        rows, columns=["Problem", "Method", "Variant", "Seeds", "Symptom", "Likely cause", "Measured"]
    )


def telling(cells: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that say nothing."""
    return cells.loc[:, ~cells.isin(["", ABSENT]).all()]


def by_problem(cells: pd.DataFrame, problems: pd.Series) -> list[tuple[str, pd.DataFrame]]:
    return [(problem, telling(own)) for problem, own in cells.groupby(problems, sort=False)]


def heading(report: Report, problem: str) -> str:
    if not (optimum := report.optima.get(problem)):
        return problem
    bounds = optimum[: 1 if optimum.within(EXACT) else 2]
    digits = _digits(abs(optimum.low), optimum) if optimum.scale else 8
    return f"{problem}: optimum " + " to ".join(
        f"{round(bound, digits):z.12g}".replace("-", "−") for bound in bounds
    )


def printed(report: Report) -> str:
    cells = summary_cells(report).drop(columns=["Final IQM", "AUC", "AUC IQM"])
    parts, said = [], None
    for problem, table in by_problem(cells, report.summary["problem"]):
        if said != (said := score_title(report, problem)):
            parts.append(f"{said}: mean ± 2 SE of the n finished seeds")
        parts.append(f"{heading(report, problem)}\n{_in_columns(table)}")
    parts += _printed_aggregate(report.aggregate) if report.aggregate else []
    for problem, runs in report.runs.groupby("problem", sort=False):
        if keys := unequal_settings(runs):
            parts.append(f"On {problem}, the methods also differ in: {', '.join(keys)}")
    if report.summary["unclear"].any():
        parts.append("An unclear seed's evaluation is too noisy to tell an optimal policy from a blind one.")
    if failures := _failures(report.runs):
        parts.append(
            "\n".join(["These runs failed. They count as unsolved, and have no final score:", *failures])
        )
    if len(report.diagnoses):
        parts.append(
            "\n".join(
                [
                    "These seeds did not learn. diagnoses.csv has what was measured on each:",
                    *_diagnoses(report),
                ]
            )
        )
    if len(faults := report.runs["agent_fault"].dropna()):
        lines = [
            *faults[:SHOWN_FAILURES],
            *[f"and {len(faults) - SHOWN_FAILURES} more"] * (len(faults) > SHOWN_FAILURES),
        ]
        parts.append("\n  ".join(["These agents cannot be loaded. Their command trains them again:", *lines]))
    if loose := [problem for problem, optimum in report.optima.items() if not optimum.within(EXACT)]:
        parts.append(
            f"The optimum is a range for {', '.join(loose)}.\n"
            "`crax-env NAME_OR_FILE --solve` can narrow it for later reports."
        )
    return "\n\n".join(parts)


def _in_columns(table: pd.DataFrame) -> str:
    lines = table.drop(columns="Variant", errors="ignore").to_string(index=False).splitlines()
    variants = ["Variant", *table["Variant"]] if "Variant" in table else []  # last, as they can be long
    return "\n".join("  ".join(pair).rstrip() for pair in zip_longest(lines, variants, fillvalue=""))


def _printed_aggregate(overall: Aggregate) -> list[str]:
    if overall.profiles.empty:
        return ["No method or variant has a score on every problem. Filters such as problem=A,B can help."]
    return [
        "Over all problems: normalised scores, with 95% intervals\n"
        + _in_columns(telling(aggregate_cells(overall))),
        "A normalised score is 0 at the floor and 1 at the ceiling, which --floor and --ceiling can set\n"
        + _in_columns(telling(scale_cells(overall))),
    ]


def _diagnoses(report: Report) -> list[str]:
    lines = [
        f"  {' '.join(filter(None, names))}, seed{'s' * (not seeds.isdecimal())} {seeds}: {symptom}. {cause}"
        for *names, seeds, symptom, cause, _ in diagnosis_cells(report).to_numpy()
    ]
    rest = len(lines) - SHOWN_DIAGNOSES
    return [*lines[:SHOWN_DIAGNOSES], *[f"  and {rest} more lines, in summary.md"] * (rest > 0)]


def _failures(runs: pd.DataFrame) -> list[str]:
    lines = []
    for condition, failed in runs[runs["status"] == FAILED].groupby(CONDITION, sort=False):
        title, rest = " ".join(filter(None, condition)), failed["seed"].iloc[SHOWN_FAILURES:]
        lines += [f"  {title}, seed {run.seed}: {run.error}" for run in failed[:SHOWN_FAILURES].itertuples()]
        lines += [f"  {title}, also: {', '.join(map(str, rest))}"] * bool(len(rest))
    return lines


def _number(value: float, digits: int) -> str:
    text = f"{value:z.{digits}f}" if abs(value) < 1e9 else f"{value:.3e}"
    return ABSENT if pd.isna(value) else text.replace("-", "−")


def _mean(mean: float, se: float, digits: int) -> str:
    return _number(mean, digits) + (f" ± {_number(2 * se, digits)}" if pd.notna(se) else "")


def _interval(value: float, low: float, high: float, digits: int) -> str:
    return _number(value, digits) + (
        f" [{_number(low, digits)}, {_number(high, digits)}]" if pd.notna(low) else ""
    )
