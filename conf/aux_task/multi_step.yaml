defaults:
  - /schemas/aux_task/multi_step@_here_

name: multi_step
label: MultiStep
_target_: crax.aux_tasks.multi_step.MultiStep
width: 64  # of the hidden layer of each predictor
horizon: 16  # it predicts up to this many steps ahead, within the window
stride: 8  # from every so many steps of the window. The time that it takes grows as horizon / stride
