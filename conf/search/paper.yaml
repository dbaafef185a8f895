# The search of the paper's study. by_env/ narrows it for each domain.
trials: 16
rounds: [40, 60, 100]  # the percentage of `steps` that each round trains up to
keep_one_in: 3  # of a round's trials go on to the next
space:  # [low, high], on a logarithmic scale
  optimizer:
    lr: [0.002, 0.007]
    aux_lr: [0.008, 0.018]
  learner:
    gae_lambda: [0.4, 0.97]
    value_weight: [0.3, 1.5]
    entropy_weight: [0.01, 1.0]
    entropy_decay_share: [0.3, 1.0]
