"""Runs jobs and keeps their results. The files are the record; all else is a view of them."""
