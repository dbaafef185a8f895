"""Trained agents: loading, stepping and evaluating them."""
