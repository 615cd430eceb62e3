"""Sums that merge, and the intervals made from them."""
