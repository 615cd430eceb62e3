"""From a summary to result rows: estimates, verdicts, diagnostics and warnings."""
