"""Trains jobs in worker processes. The stored runs are the record; all else is a view of them."""
