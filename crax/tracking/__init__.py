"""Weights & Biases as a view of the stored runs. Nothing in it can change or stop training."""
