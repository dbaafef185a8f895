defaults:
  - /schemas/optimizer/adam@_here_
  - shared/rates@_here_

name: adam
_target_: crax.optimizers.Adam
beta1: 0.9
beta2: 0.999
