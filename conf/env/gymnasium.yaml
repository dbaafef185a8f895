defaults:
  - /schemas/env/gymnasium@_here_

name: gymnasium
_target_: crax.envs.gym.problem.GymProblem
id: ???  # a registered id, or module:id to import the module that registers it
discount: 0.99
kwargs: {}  # for gymnasium.make, such as +env.kwargs.max_episode_steps=200
