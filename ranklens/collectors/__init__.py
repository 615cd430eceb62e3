"""What is gathered from a log beside the estimators' terms."""
