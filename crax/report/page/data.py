"""What the page shows of a report, as plain data."""

from typing import Any

import pandas as pd

from crax.metrics.names import is_measure
from crax.report import tables
from crax.report.contents import Report
from crax.report.looks import choose_looks
from crax.report.page.numbers import short
from crax.report.wording import metric_title
from crax.storage.results import CONDITION
from crax.storage.scores import without_repeats
from crax.storage.settings import flatten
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
            }
        )
    for condition, agent in zip(conditions, _agents([runs for _, runs in groups], trust_code), strict=True):
        condition["agent"] = agent
    return {
        "title": ", ".join(folder.resolve().name for folder in report.folders),
        "metrics": [[name, metric_title(name), is_measure(name)] for name in report.metrics],
        "problems": [
            [name, metric, report.optima.get(name, ())[:2]] for name, metric in report.headlines.items()
        ],
        "looks": [look._asdict() for look in looks.values()],
        "conditions": conditions,
        "tables": {
            "summary": [_table(*table) for table in tables.of_scores(report)],
            "comparisons": [_table(*table) for table in tables.of_comparisons(report)],
            "measures": [_table(*table) for table in tables.of_measures(report)],
            "settings": [_settings(*group) for group in report.runs.groupby("problem", sort=False)],
        },
    }


def _curves(curves: pd.DataFrame, points: pd.DataFrame) -> Data:
    found = {}
    for metric, curve in curves.groupby("metric"):
        seeds = points.pivot(index="seed", columns="step", values=metric).reindex(columns=curve["step"])
        found[metric] = {
            **{name: curve[name].tolist() for name in ("step", "n")},
            **{name: short(curve[name], ".5g") for name in ("mean", "se")},
            "seeds": [
                [str(seed), short(row)] for seed, row in zip(seeds.index, seeds.to_numpy(), strict=True)
            ],
        }
    return found


def _agents(conditions: list[pd.DataFrame], trust_code: bool) -> list[Data]:
    """Each condition's first finished seed, which is not chosen for its score, or why there is none."""
    agents, gallery = [], None
    for runs in conditions:
        finished = runs[runs["status"] == FINISHED].nsmallest(1, "seed")
        stored = [Run.of(run.folder, run.seed) for run in finished.itertuples()]
        if not stored or not stored[0].agent.exists():
            agents.append({"absent": "No finished run has a stored agent."})
        elif sum("absent" not in agent for agent in agents) >= MOST_AGENTS:
            agents.append({"absent": f"A page shows {MOST_AGENTS} agents at most. Report on fewer runs."})
        else:
            from crax.report.page.portrait import Gallery  # torch is slow to import

            gallery = gallery or Gallery(trust_code)
            try:
                agent = gallery.portrait(stored[0], finished["problem"].item())
                agents.append(agent | {"seed": str(finished["seed"].item())})
            except Exception as error:  # a user's code may raise anything, and the rest is worth showing
                # The page gets passed on, so it names no folder of this machine.
                agents.append({"absent": str(error).replace(f"{stored[0].path.parent}/", "")})
    return agents


def _settings(problem: str, runs: pd.DataFrame) -> Data:
    runs = runs.drop_duplicates(CONDITION)
    table = pd.DataFrame([{key: str(value) for key, value in flatten(own)} for own in runs["settings"]])
    differing = table.columns[table.nunique().gt(1) & ~table.columns.str.endswith(".label")]
    table = table[differing].fillna("").set_axis(runs["method"].tolist()).T.reset_index(names="")
    return _table(problem if len(table) else f"{problem}: none", "", table)


def _table(title: str, caption: str, table: pd.DataFrame) -> Data:
    return {"title": title, "caption": caption, "head": [*table.columns], "rows": table.to_numpy().tolist()}
