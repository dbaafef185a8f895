"""Cassandra's .pomdp text format: tokens → header and body → sparse model."""

from crax.envs.pomdp_file.model import pomdp_file

__all__ = ["pomdp_file"]
