defaults:
  - /schemas/aux_task/per_action@_here_

name: per_action
label: PerAction
_target_: crax.aux_tasks.per_action.PerAction
width: 64  # of the hidden layer
lr_factor: 0.4  # on optimizer.aux_lr, as each action's outputs learn from only a share of the steps
