defaults:
  - /schemas/optimizer/rmsprop@_here_
  - shared/rates@_here_

name: rmsprop
_target_: crax.training.optimizers.RMSprop
alpha: 0.99  # the decay of the mean square
