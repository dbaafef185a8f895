"""Complementary representations and auxiliary tasks for partially observable RL."""
