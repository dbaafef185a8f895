defaults:
  - /schemas/optimizer/adam@_here_
  - shared/rates@_here_

name: adam
_target_: crax.training.optimizers.Adam
beta1: 0.7  # less momentum than is usual, as the policy keeps moving the target
beta2: 0.999
