defaults:
  - /schemas/aux_task/vae@_here_

name: vae
_target_: crax.aux_tasks.vae.VAE
width: 64  # of the hidden layer of the inference and the generative model
latent: 8  # dimensions of z
