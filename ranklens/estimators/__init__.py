"""From batches to tallies: click models weight the rewards, and estimators make terms of them."""
