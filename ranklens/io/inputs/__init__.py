"""Step 3: each kind of input (logs, runs, events, curves) as rows with fixed names."""
