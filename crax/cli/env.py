"""crax-env: facts about a built-in domain or a .pomdp file. Imports are lazy, to keep --help quick."""

import argparse
import json
import os
from collections.abc import Sequence
from typing import Any

lazy from omegaconf import OmegaConf

from crax.cli.errors import plain_errors
from crax.errors import require
lazy from crax.config.checks import check_keys
lazy from crax.config.components import load_problem
lazy from crax.config.compose import compose
lazy from crax.config.schema import OPTIONS, Sized
lazy from crax.envs.pomdp import POMDP
lazy from crax.planning import random_policy, solve


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_intermixed_args(argv)
    with plain_errors("crax-env", resumes=False):
        facts = _facts(*_load(options.problem, options.settings), options)
    print(json.dumps(facts) if options.json else _describe(facts))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crax-env",
        description="Print a problem's sizes, the random policy's exact values, and bounds on the optimum.",
    )
    add = parser.add_argument
    add("problem", metavar="NAME_OR_FILE", help="heaven_hell, shopping, rock_sample, or a .pomdp file")
    add("settings", metavar="KEY=VALUE", nargs="*", default=[], help="such as size=7 or env.horizon=50")
    add("--json", action="store_true", help="print one JSON object")
    add("--solve", action="store_true", help="bound the best discounted return over an infinite horizon")
    add("--gap", type=float, default=0.001, help="stop solving at this relative gap (default: %(default)s)")
    add(
        "--time-limit",
        type=float,
        default=120.0,
        metavar="SECONDS",
        help="or after this long (default: %(default)g)",
    )
    return parser


def _load(problem: str, settings: Sequence[str]) -> tuple[POMDP, int]:
    """The model and its horizon, with the defaults that `crax env=…` has."""
    domains = [name for name, schema in OPTIONS["env"].items() if issubclass(schema, Sized)]
    require(
        problem in domains or os.path.exists(os.path.expanduser(problem)),  # noqa: PTH110, PTH111 (Path's can raise)
        f"{problem} is neither a file nor a built-in domain ({', '.join(domains)})",
    )
    for setting in settings:
        require("=" in setting, f"expected KEY=VALUE after the problem, not '{setting}'")
    choice = [f"env={problem}"] if problem in domains else ["env=pomdp_file", "env.path=file"]
    env = compose([*choice, *(f"env.{setting.removeprefix('env.')}" for setting in settings)]).env
    check_keys(env, "env.")
    # The path comes last, as OmegaConf would resolve a ${…} in the file's name.
    keys: Any = OmegaConf.to_container(env, resolve=True)
    return load_problem(keys | ({} if problem in domains else {"path": problem})), env.horizon


def _facts(model: POMDP, horizon: int, options: argparse.Namespace) -> dict[str, Any]:
    random = random_policy(model, horizon)
    of_model = "name", "n_states", "n_actions", "n_observations", "discount"
    facts = {
        **{key: getattr(model, key) for key in of_model},
        "horizon": horizon,
        "random_return": random.total_return,
        "random_discounted_return": random.discounted_return,
        "random_episode_length": random.episode_length,
    }
    if options.solve:
        facts["optimal_discounted_return"] = solve(model, options.time_limit, options.gap)
    return facts


def _describe(facts: dict[str, Any]) -> str:
    text = (
        "{name}: {n_states:,} states, {n_actions:,} actions, {n_observations:,} observations, "
        "discount {discount}\n"
        "Random policy over {horizon:,} steps: return {random_return:z.6f}, "
        "discounted return {random_discounted_return:z.6f}, episode length {random_episode_length:.6g}"
    ).format(**facts)
    if bounds := facts.get("optimal_discounted_return"):
        text += "\nOptimal discounted return over an infinite horizon: {:z.6f} to {:z.6f}".format(*bounds)
    return text
