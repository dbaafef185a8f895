defaults:
  - /schemas/env/rock_sample@_here_

name: rock_sample
_target_: crax.envs.rock_sample.rock_sample
size: 5  # the side of the grid
rocks: 6  # a count, or a list of [x, y]
version: 2  # 0 has an exit; 1 also shows the position; 2 ends with the last good rock
horizon: 100  # episodes are cut after this many steps
