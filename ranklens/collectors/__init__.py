"""What one pass gathers from a log. Each collector sees every batch, and adds to the summary."""
