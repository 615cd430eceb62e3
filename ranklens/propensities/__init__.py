"""Measure propensities from the same query and document seen at several positions."""
