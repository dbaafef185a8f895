# A small search of the two learning rates, for a method that differs from another in one part.
trials: 8
rounds: [40]
keep_one_in: 1
space:
  optimizer:
    lr: [0.001, 0.007]
    aux_lr: [0.003, 0.018]
