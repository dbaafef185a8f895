lr: 0.003  # of the weights that the RL loss trains
aux_lr: 0.008  # of those that only the auxiliary loss trains
lookup_lr_factor: 6.0  # on either, for the weights that read one-hot and other sparse inputs
actor_lr_factor: 0.5  # on lr, for the weights of the actor's last layer
critic_lr_factor: 3.0  # and for those of the critic's
heat_exponent: 0.25  # both are multiplied by the learner's heat to this power, and by at least 0.1
max_step: 1.0  # no weight moves further than this many times its rate; null sets no limit
max_grad_norm: 1.0  # for each seed, and each of the two sets of weights
eps: 1.0e-8
final_lr_fraction: 1.0  # both rates fall linearly over the run to this fraction of themselves
