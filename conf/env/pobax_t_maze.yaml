defaults:
  - /schemas/env/pobax_t_maze@_here_
  - override /aux_task@_global_.aux_task: per_action  # the suite's setting

name: pobax_t_maze
_target_: crax.envs.pobax.t_maze.t_maze
size: 10  # the cells between the start and the junction
horizon: 1000  # episodes are cut after this many steps
max_steps: ${.horizon}
