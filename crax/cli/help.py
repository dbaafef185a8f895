"""`crax --help`. Hydra's own takes seconds to list the groups, and cannot say what they mean."""

import re
from collections.abc import Sequence
from typing import Any

from omegaconf import OmegaConf

from crax.config.compose import compose

HELP = """\
crax trains agents with memory on partially observable problems.

  crax env=heaven_hell aux_topology=craux                                  train one seed
  crax -m aux_topology=none,raux,craux 'seed=range(40)' output_dir=study   compare three methods
  crax-runs study                                                          list those runs
  crax-report study                                                        draw their curves
  crax-tune aux_topology=none,craux                                        search for better settings

Run the same command again to resume it. An encoder sums up the episode so far for the policy.
An auxiliary task is a second loss that trains an encoder, beside the RL loss.

== Groups (group=option) ==

env             the problem
  heaven_hell     ask a priest which exit is heaven, and remember it (env.size)
  shopping        ask where an item is, and go and buy it (env.size)
  rock_sample     sample the good rocks, with a noisy sensor (env.size, env.rocks, env.version)
  pomdp_file      your own .pomdp file (env.path)
  gymnasium       a Gymnasium environment (env.id, env.wrappers)
  pobax_t_maze, pobax_rock_sample, pobax_battleship   tasks of the pobax benchmark
  passive_t_maze  remember a cue for env.size steps
embedding       cnn, which reads pictures and leaves other observations as they are
representation  the encoder
  belief          the exact probability of each hidden state
  reactive        the latest few actions and observations (representation.memory)
  gru             a learned recurrent summary (representation.width)
  lstm, lru, attention   other learned summaries
aux_topology    how the auxiliary task trains the encoder
  none            it does not: the RL loss alone
  raux            one encoder, trained by both losses (aux_topology.weight)
  craux           two encoders, one for each loss; the policy reads both
  aux_only        an ablation: one encoder, trained by the auxiliary loss alone
  twin            an ablation: two encoders, both trained by the RL loss
  mixed           craux, with a GRU for the RL loss beside any other encoder
aux_task        what it predicts
  vae             the next observation and reward, with a variational autoencoder
  direct          the same, with no latent variable
  per_action      the same for every action, which the actor reads before it chooses
  multi_step      the outcome, and also those several steps ahead, given the actions
  latent          the encoder's next output, and the reward
learner         a2c or ppo
critic          history, or history_state, which also reads the hidden state
optimizer       adam, adamw, rmsprop or soap (optimizer.lr, optimizer.aux_lr)
+method         sets representation and aux_topology to one of the paper's seven methods:
                true_belief, react_1, react_2, react_4, gru, gru_raux or gru_craux
+recipe         annealed or optimistic: settings for a run whose length is settled beforehand
+tuned          paper: in place of the defaults, the settings tuned for +method in the paper's study
+alternative    GRU-CRAux with one part swapped:
                lstm, lru, attention, direct, per_action, multi_step, latent or ppo
+experiment     a whole study: quickstart, ladder, paper, ablations, alternatives or bench,
                or a benchmark: pobax, popgym, planners or long_memory, each also with _best
+task           a task of a benchmark with its number of steps, such as pobax_rock_sample_15
+rung           a problem of the ladder, such as heaven_hell_8 or shopping_10
+ablation       a condition of the ablations: aux_only, twin, wide, replay or no_keep_bias
+cluster        slurm, to send a sweep's jobs there

== Config (key=value) ==

{config}
docs/configuration.md explains every key, docs/learning.md how to choose steps and window,
and docs/extending.md how to add an option.
`crax --hydra-help` lists Hydra's own flags."""

TUNE_HELP = """\
crax-tune searches settings, with the same trials for every method. It takes the overrides of `crax -m`.

  crax-tune env=pomdp_file env.path=maze.pomdp aux_topology=none,craux     tune two methods alike
  crax-tune env=shopping search.trials=32 optimizer.lr=0.003               lr is then not searched
  crax-tune +experiment=paper search=paper                                 repeat the paper's search

It prints the command of each winner. Run the same command again to resume it. Unless you set them,
seed is 1000 to 1007 and output_dir is multirun_outputs/tuning.

== search (search.key=value) ==

{config}
docs/tuning.md explains the rounds and the rule."""


def help_text(arguments: Sequence[str], config: str = "config") -> str:
    """With the config that the plain overrides among the arguments give."""
    choices = [text for text in arguments if re.fullmatch(r"\+?[\w.]+=[-+\w.]+", text)]
    if config == "tune":
        return TUNE_HELP.format(config=OmegaConf.to_yaml(compose(choices, config).search))
    cfg = compose(choices)  # a study's table gives no values until a method chooses its row
    values: Any = OmegaConf.to_container(cfg, resolve=bool(cfg.tuned.method) or len(cfg.tuned) == 1)
    return HELP.format(config=OmegaConf.to_yaml({key: own for key, own in values.items() if key != "tuned"}))
