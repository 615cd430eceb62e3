"""The back-test: would the control's log alone have predicted what an A/B test's other arms earned?

`counting` is the pass over the log, `gaps` compares the arms document by document under a curve,
and `lifts` turns that into an observed and a predicted lift with their errors.
"""
