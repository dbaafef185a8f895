"""The last words of `crax`: a short table, where the results are, and all that failed."""

import shlex
from collections.abc import Sequence

lazy import pandas as pd

from crax.errors import require
from crax.execution.runner import Outcome
from crax.metrics.names import GREEDY, POLICIES, SAMPLED
from crax.storage.store import FINISHED, Run
from crax.tracking.status import job_status
lazy from crax.storage.results import CONDITION, read_runs
lazy from crax.storage.scores import BASES, BY_EVALUATION, BY_TRAINING, final_scores


def conclude(outcomes: Sequence[Outcome]) -> None:
    """A sweep may fill several folders, even with the same settings, so each has a table of its own."""
    for real, folder in {job.output.resolve(): job.output for job, _ in outcomes}.items():
        runs = [job.run(seed) for job, _ in outcomes if job.output.resolve() == real for seed in job.seeds]
        if finished := [run for run in runs if run.status() == FINISHED]:
            print(f"\n{_table(finished)}\n")
            command = shlex.join(["crax-report", str(folder)])
            print(f"The results are in {folder}. Draw them with: {command}", flush=True)
    for sentence in job_status(job for job, _ in outcomes):
        print(sentence, flush=True)

    failures = [f"\n  {outcome.failure}" for outcome in outcomes if outcome.errors]
    require(not failures, f"{len(failures)} of {len(outcomes)} jobs failed:{''.join(failures)}")


def _table(runs: Sequence[Run]) -> str:
    scores = final_scores(read_runs(runs)[1])
    evaluated = scores[f"{SAMPLED}_return"].notna()
    parts = []
    for basis, own in scores.groupby(evaluated.map({True: BY_EVALUATION, False: BY_TRAINING})):
        groups = own.groupby(CONDITION)
        table = groups.size().to_frame("seeds")
        greedy = [f"{GREEDY}_return"] if basis == BY_EVALUATION else []
        for metric in ("return", "discounted_return", *greedy):
            table[metric] = groups[metric].apply(_mean)
        table = table.reset_index()
        table = table if table["variant"].any() else table.drop(columns="variant")
        parts += [f"Mean ± 2 SE {BASES[basis]}", table.to_string(index=False)]
    if scores[[f"{policy}_cut_share" for policy in POLICIES]].gt(0).any(axis=None):
        parts.append("Evaluation cut short some episodes that have no time limit. The report says how many.")
    return "\n".join(parts)


def _mean(scores: pd.Series) -> str:
    """With the number of seeds behind it, if some have no value."""
    n = scores.count()
    text = f"{scores.mean():.3f}" if n else "–"
    return text + f" ± {2 * scores.sem():.3f}" * bool(n > 1) + f" (n = {n})" * bool(n < len(scores))
