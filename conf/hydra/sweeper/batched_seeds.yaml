_target_: hydra_plugins.crax_sweeper.BatchedSeeds
max_batch_size: null
params: null
