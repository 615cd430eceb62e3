"""Runs a job over a log in parallel, so that it sees each impression whole and once."""
