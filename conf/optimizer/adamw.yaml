defaults:
  - /schemas/optimizer/adamw@_here_
  - shared/rates@_here_

name: adamw
_target_: crax.training.optimizers.Adam
beta1: 0.7  # less momentum than is usual, as the policy keeps moving the target
beta2: 0.999
weight_decay: 0.01
