width: 64  # of the hidden layer of the actor and of the critic
gae_lambda: 0.75
value_weight: 0.7
max_discount: 0.99  # it learns with the problem's discount, or with this if that is lower
eligibility_traces: true  # carry the gradient of a GRU's input weights back past the start of a window
critic_clock: true  # the critic also reads how many steps the episode has lasted

# Exploration. The heat falls from 1 towards 0 as the policy grows sure, whatever `steps` is.
cooling_steps: 200_000  # the heat halves when its time reaches this; null keeps it at 1
final_heat: null  # a number makes the heat follow the run instead, from 1 at its start to this at its end
reheating: true  # the heat stays up, or comes back, while episodes run out of time with no positive reward
barrier_weight: 0.5  # times the heat, on a term that keeps every action's probability from vanishing
final_barrier_weight: 0.004  # added to that, so that some is always left
bonus_weight: 2.5  # times heat^1.5, in typical rewards, for an outcome that is new in its episode
optimism: 0.0  # times the heat, up to 1: the share of each penalty that is waived, and of the way to max_discount
entropy_weight: 0.0  # the paper's way to explore: the entropy's first weight, in units of reward
final_entropy_weight: 0.0  # reached by geometric decay
entropy_decay_share: 1.0  # of training, over which it falls; then it stays

robust_scales: true  # rare huge rewards do not set the units; false takes the largest reward as the unit
normalisation_rate: 0.01  # how fast the running scales move, per update
