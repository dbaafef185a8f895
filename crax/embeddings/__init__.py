"""Embeddings: networks that turn an observation into the vector that an encoder reads."""
