"""Files, locks, signals and digests: what any program needs of its system."""
