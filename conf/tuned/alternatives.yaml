# @package _global_
# GRU-CRAux's values from the paper's study, with the rates that a small search chose for each alternative.
defaults:
  - paper

optimizer:
  lr: ${tuned.rates[0]}
  aux_lr: ${tuned.rates[1]}

tuned:
  rates: ${oc.select:tuned.alternatives.${env.name}.${tuned.alternative},${tuned.row}}
  # experiments/tuning/adopt.py writes the table below. Its columns are numbered above.
  alternatives:
    heaven_hell:
      gru_craux:   [0.0058, 0.0077]
      lstm:        [0.0022, 0.017]
      lru:         [0.0045, 0.0057]
      attention:   [0.0022, 0.017]
      direct:      [0.0058, 0.0077]
      latent:      [0.0018, 0.0041]
      ppo:         [0.0015, 0.0063]
    shopping:
      gru_craux:   [0.0058, 0.0077]
      lstm:        [0.0045, 0.0057]
      lru:         [0.0012, 0.01]
      attention:   [0.0032, 0.012]
      direct:      [0.0045, 0.0057]
      latent:      [0.0018, 0.0041]
      ppo:         [0.0012, 0.01]
    rock_sample:
      gru_craux:   [0.0032, 0.012]
      lstm:        [0.0022, 0.017]
      lru:         [0.0022, 0.017]
      attention:   [0.0018, 0.0041]
      direct:      [0.0022, 0.017]
      latent:      [0.0032, 0.012]
      ppo:         [0.0018, 0.0041]
