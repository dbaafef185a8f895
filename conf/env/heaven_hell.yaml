defaults:
  - /schemas/env/heaven_hell@_here_

name: heaven_hell
_target_: crax.envs.heaven_hell.heaven_hell
size: 3  # the length of each corridor
horizon: 100  # episodes are cut after this many steps
