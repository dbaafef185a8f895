"""What the page shows of a report, as plain data."""

from typing import Any

import pandas as pd

from crax.metrics.names import is_measure
from crax.report.contents import Report
from crax.report.looks import choose_looks
from crax.report.page.numbers import short, style_for
from crax.report.page.tables import page_tables
from crax.report.page.verdict import overall_verdict, verdicts
from crax.report.wording import metric_title
from crax.storage.results import CONDITION
from crax.storage.scores import without_repeats
from crax.storage.store import FINISHED, Run

MOST_SINGLE_SEEDS, MOST_AGENTS = 1000, 48  # in all, so that the page stays small and quick

Data = dict[str, Any]


def page_data(report: Report, trust_code: bool) -> Data:
    looks = choose_looks(report.summary)
    measured = without_repeats(report.points)
    curves, points = (dict(list(table.groupby(CONDITION))) for table in (report.curves, measured))
    groups = report.runs.groupby(CONDITION, sort=False)
    conditions = []
    for key, runs in groups:
        seeds = runs["seed"].nsmallest(max(1, MOST_SINGLE_SEEDS // len(groups)))
        own = points.get(key, report.points[:0])
        conditions.append(
            {
                "problem": runs["problem"].iloc[0],
                "look": list(looks).index(key[1:]),
                "curves": _curves(curves.get(key, report.curves[:0]), own[own["seed"].isin(seeds)]),
                "stops": runs.loc[runs["status"] != FINISHED, ["seed", "status", "reached"]]
                .to_numpy()
                .tolist(),
            }
        )
    for condition, agent in zip(conditions, _agents([runs for _, runs in groups], trust_code), strict=True):
        condition["agent"] = agent
    found = verdicts(report, report.summary.apply(lambda row: looks[row.method, row.variant].name, axis=1))
    overall = overall_verdict(report)
    told = [
        ("All problems", "Scores rescaled: 0 is poor, and 1 the best", overall),
        *((problem, metric_title(report.headlines[problem]), own) for problem, own in found.items()),
    ]
    return {
        "title": ", ".join(folder.resolve().name for folder in report.folders),
        "metrics": [[name, metric_title(name), is_measure(name)] for name in report.metrics],
        "problems": [
            [name, metric, report.optima.get(name, ())[:2]] for name, metric in report.headlines.items()
        ],
        "looks": [look._asdict() for look in looks.values()],
        "conditions": conditions,
        "verdicts": [
            {"problem": name, "metric": metric, **own._asdict()} for name, metric, own in told if own
        ],
        "tables": page_tables(report, looks, found, overall),
    }


def _curves(curves: pd.DataFrame, points: pd.DataFrame) -> Data:
    found = {}
    for metric, curve in curves.groupby("metric"):
        seeds = points.pivot(index="seed", columns="step", values=metric).reindex(columns=curve["step"])
        style = style_for(curve["mean"])
        found[metric] = {
            **{name: curve[name].tolist() for name in ("step", "n")},
            "mean": short(curve["mean"], style),
            "error": short(2 * curve["se"], ".3g"),
            "seeds": [
                [str(seed), short(row, style)]
                for seed, row in zip(seeds.index, seeds.to_numpy(), strict=True)
            ],
        }
    return found


def _agents(conditions: list[pd.DataFrame], trust_code: bool) -> list[Data]:
    """Each condition's first finished seed, which is not chosen for its score, or why there is none."""
    agents: list[Data] = []
    gallery = None
    for runs in conditions:
        finished = runs[runs["status"] == FINISHED].nsmallest(1, "seed")
        stored = [Run.of(run.folder, run.seed) for run in finished.itertuples()]
        if not stored or not stored[0].agent.exists():
            agents.append({"absent": "no finished run has a stored agent"})
        elif sum("absent" not in agent for agent in agents) >= MOST_AGENTS:
            agents.append({"absent": f"a page holds {MOST_AGENTS} agents at most. Report on fewer runs"})
        else:
            from crax.report.page.portrait import Gallery  # torch is slow to import

            gallery = gallery or Gallery(trust_code)
            try:
                agent = gallery.portrait(stored[0], finished["problem"].item())
                agents.append(agent | {"seed": str(finished["seed"].item()), "seeds": len(runs)})
            except Exception as error:  # a user's code may raise anything, and the rest is worth showing
                # The page gets passed on, so it names no folder of this machine.
                agents.append({"absent": str(error).replace(f"{stored[0].path.parent}/", "")})
    return agents
