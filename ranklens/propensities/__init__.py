"""Measure propensities from the same query and document seen at several positions.

A document's attractiveness for a query is the same wherever it stands, so the ratio of its click
rates at two positions is the ratio of their propensities (Agarwal et al. 2019, "Estimating position
bias without intrusive interventions").
"""
