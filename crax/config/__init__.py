"""From overrides to a checked job, and from a job to a trainer. Hydra and OmegaConf stop here."""
