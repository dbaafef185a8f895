defaults:
  - /schemas/aux_task/latent@_here_

name: latent
label: Latent
_target_: crax.aux_tasks.latent.Latent
width: 64  # of the hidden layer
target_rate: 0.01  # how far the target encoder moves towards the encoder at each gradient step
reward_weight: 10.0  # of the reward's squared error, beside that of φ
