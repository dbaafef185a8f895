trials: 16
rounds: [40, 60, 100]  # the percentage of `steps` that each round trains up to
keep_one_in: 3  # of a round's trials go on to the next
space:  # [low, high], on a logarithmic scale
  optimizer:
    lr: [0.001, 0.007]
    aux_lr: [0.003, 0.018]
  learner:
    gae_lambda: [0.4, 0.97]
    value_weight: [0.3, 1.5]
    barrier_weight: [0.1, 1.5]
