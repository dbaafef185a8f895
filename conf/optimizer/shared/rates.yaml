lr: 0.003  # of the weights that the RL loss trains
aux_lr: 0.014  # of those that only the auxiliary loss trains
lookup_lr_factor: 6.0  # on either, for the weights that read one-hot and other sparse inputs
final_lr_fraction: 0.0  # both fall linearly to this fraction of themselves
late_lr_factor: 1.0  # a further factor on both
late_from: 0.4  # from this share of training on
max_grad_norm: 1.0  # for each seed, and each of the two sets of weights
eps: 1.0e-8
