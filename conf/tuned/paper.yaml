# @package _global_
# The paper's method, with the values that its search chose. They are for 2M steps, and need +method.
learner:
  # The entropy term alone, on a schedule that spans the run.
  barrier_weight: 0.0
  final_barrier_weight: 0.0
  bonus_weight: 0.0
  cooling_steps: null
  reheating: false
  robust_scales: false
  max_discount: 1.0
  eligibility_traces: false
  critic_clock: false
  gae_lambda: ${tuned.row[2]}
  value_weight: ${tuned.row[3]}
  entropy_weight: ${tuned.row[4]}
  entropy_decay_share: ${tuned.row[5]}
  final_entropy_weight: ${tuned.row[6]}
optimizer:
  heat_exponent: 0.0
  max_step: null
  actor_lr_factor: 1.0
  critic_lr_factor: 1.0
  final_lr_fraction: 0.0
  lr: ${tuned.row[0]}
  aux_lr: ${tuned.row[1]}

tuned:
  row: ${oc.select:tuned.paper.${env.name}.${tuned.method},${tuned.elsewhere}}
  elsewhere: [0.003, 0.014, 0.85, 0.7, 0.3, 1.0, 0.001]
  # experiments/tuning/adopt.py writes the table below. Its columns are numbered above.
  paper:
    heaven_hell:
      true_belief: [0.0039, 0.014, 0.86, 0.94, 0.013, 0.31, 0.001]
      react_1:     [0.0033, 0.014, 0.95, 0.87, 0.017, 0.49, 0.001]
      react_2:     [0.0033, 0.014, 0.95, 0.87, 0.017, 0.49, 0.001]
      react_4:     [0.0033, 0.014, 0.95, 0.87, 0.017, 0.49, 0.001]
      gru:         [0.0025, 0.014, 0.96, 0.52, 0.035, 0.53, 0.001]
      gru_raux:    [0.0046, 0.011, 0.96, 1.1, 0.026, 0.39, 0.001]
      gru_craux:   [0.0046, 0.011, 0.96, 1.1, 0.026, 0.39, 0.001]
    shopping:
      true_belief: [0.0039, 0.014, 0.86, 0.94, 0.37, 0.31, 0.014]
      react_1:     [0.0046, 0.014, 0.95, 1.1, 0.49, 0.37, 0.014]
      react_2:     [0.0063, 0.014, 0.88, 0.59, 0.57, 0.39, 0.014]
      react_4:     [0.0031, 0.014, 0.92, 0.71, 0.45, 0.49, 0.014]
      gru:         [0.0033, 0.014, 0.94, 0.87, 0.41, 0.44, 0.014]
      gru_raux:    [0.006, 0.016, 0.87, 0.48, 0.61, 0.32, 0.014]
      gru_craux:   [0.0039, 0.0087, 0.86, 0.94, 0.37, 0.31, 0.014]
    rock_sample:
      true_belief: [0.006, 0.014, 0.25, 0.48, 0.98, 0.37, 0.006]
      react_1:     [0.0023, 0.014, 0.2, 0.41, 0.63, 0.53, 0.006]
      react_2:     [0.0035, 0.014, 0.32, 1.4, 0.95, 0.46, 0.006]
      react_4:     [0.0043, 0.014, 0.43, 1.4, 0.8, 0.39, 0.006]
      gru:         [0.0031, 0.014, 0.47, 0.71, 0.71, 0.5, 0.006]
      gru_raux:    [0.0065, 0.013, 0.51, 0.4, 0.72, 0.4, 0.006]
      gru_craux:   [0.0053, 0.011, 0.48, 0.33, 0.69, 0.37, 0.006]
