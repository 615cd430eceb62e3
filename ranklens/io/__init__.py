"""The reading layer: from files in any format and layout to batches of whole impressions."""
