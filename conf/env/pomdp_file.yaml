defaults:
  - /schemas/env/pomdp_file@_here_

name: pomdp_file
_target_: crax.envs.pomdp_file.pomdp_file
path: ???
horizon: 100  # episodes are cut after this many steps
