"""The place that each ranker gives a row, and the discount that a metric puts on it."""
