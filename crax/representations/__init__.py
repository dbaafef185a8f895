"""History representations φ(h)."""
