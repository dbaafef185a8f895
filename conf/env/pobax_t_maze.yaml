defaults:
  - /schemas/env/pobax_t_maze@_here_

name: pobax_t_maze
_target_: crax.envs.pobax.t_maze.t_maze
size: 10  # the cells between the start and the junction
horizon: 1000  # episodes are cut after this many steps
max_steps: ${.horizon}
