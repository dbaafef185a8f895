"""Auxiliary tasks: losses that train φ(h) without the help of RL."""
