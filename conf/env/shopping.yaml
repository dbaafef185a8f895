defaults:
  - /schemas/env/shopping@_here_

name: shopping
_target_: crax.envs.shopping.shopping
size: 5  # the side of the shop
horizon: 100  # episodes are cut after this many steps
