defaults:
  - /schemas/env/pobax_rock_sample@_here_
  - override /aux_task@_global_.aux_task: per_action  # the suite's setting

name: pobax_rock_sample
_target_: crax.envs.pobax.rock_sample.rock_sample
size: 11  # the side of the grid, whose last column is the exit
rocks: 11
horizon: 1000  # episodes are cut after this many steps
max_steps: ${.horizon}
