"""Problems: finite POMDP models, and the environments that step them in batches."""
