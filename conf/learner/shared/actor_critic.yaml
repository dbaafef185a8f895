width: 64  # of the hidden layer of the actor and of the critic
gae_lambda: 0.85
value_weight: 0.7
entropy_weight: 0.3  # at the start, in units of the largest |reward|
final_entropy_weight: 0.001  # reached by geometric decay
entropy_decay_share: 1.0  # of training, over which it falls; then it stays
normalisation_rate: 0.01  # how fast the running scales of values and advantages move, per update
