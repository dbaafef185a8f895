defaults:
  - /schemas/env/passive_t_maze@_here_

name: passive_t_maze
_target_: crax.envs.passive_t_maze.passive_t_maze
size: 250  # the steps between the cue and the turn
