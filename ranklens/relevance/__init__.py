"""Relevance per query and document: judgments from clicks, and ratings where clicks are missing.

Judgments: `pair_sums` counts, `shrinkage` estimates, `grades` cuts, `judgment_files` writes.
Ratings: `swaps` finds what a candidate brings in and pushes out, `to_rate` lists it,
`rating_files` reads it back, `worth` learns what a grade is worth, and `valuation` applies that.
"""
