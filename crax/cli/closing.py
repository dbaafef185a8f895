"""The last words of `crax`: a short table, where the results are, and all that failed."""

import shlex
from collections.abc import Sequence

from crax.errors import require
from crax.runs.store import FINISHED, Run
from crax.study.runner import Outcome
from crax.tracking.whereabouts import job_whereabouts


def conclude(outcomes: Sequence[Outcome]) -> None:
    runs = dict.fromkeys(job.run(seed) for job, _ in outcomes for seed in job.seeds)
    if finished := [run for run in runs if run.status() == FINISHED]:
        print(f"\nMean ± 2 SE over the last 5% of training\n{_table(finished)}\n")
        for folder in dict.fromkeys(str(job.output) for job, _ in outcomes):
            print(
                f"The results are in {folder}. Draw them with: crax-report {shlex.quote(folder)}", flush=True
            )
    for sentence in job_whereabouts(job for job, _ in outcomes):
        print(sentence, flush=True)

    failures = [
        f"\n  {job.title}: {'; '.join(errors)}" + (f"\n    log: {job.log}" if job.log.exists() else "")
        for job, errors in outcomes
        if errors
    ]
    require(not failures, f"{len(failures)} of {len(outcomes)} jobs failed:{''.join(failures)}")


def _table(runs: Sequence[Run]) -> str:
    from crax.results import CONDITION, read_runs  # pandas is slow to import
    from crax.scores import final_scores

    groups = final_scores(read_runs(runs)[1]).groupby(CONDITION)
    table = groups.size().to_frame("seeds")
    for metric in ("return", "discounted_return"):
        errors = (2 * groups[metric].sem()).map(" ± {:.3f}".format, na_action="ignore").fillna("")
        table[metric] = groups[metric].mean().map("{:.3f}".format) + errors.astype(str)
    table = table.reset_index()
    return (table if table["variant"].any() else table.drop(columns="variant")).to_string(index=False)
