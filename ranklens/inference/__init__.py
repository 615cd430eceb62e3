"""From a summary to result rows: moments, intervals and the gate's decision."""
