"""Step 4: rows into whole impressions, and those into batches."""
