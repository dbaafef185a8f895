defaults:
  - /schemas/env/gymnasium@_here_

name: gymnasium
_target_: crax.envs.gym.problem.GymProblem
id: ???  # a registered id, or module:id to import the module that registers it
discount: 0.99
kwargs: {}  # for gymnasium.make, such as +env.kwargs.max_episode_steps=200
wrappers: []  # each a _target_ with its arguments, applied in this order
state_key: state  # the key of `info` that holds the hidden state, if it has one
masks: true  # honours action_masks() or info["action_mask"]
joint_actions: false  # true makes a MultiDiscrete action one choice among all its combinations
pictures: true  # a Box that looks like a picture goes through the embedding
integer_codes: true  # a Box of small integers is read as categories
standardise: true  # real numbers are centred and scaled by what a random policy sees
