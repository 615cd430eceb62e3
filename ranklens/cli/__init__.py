"""The command line: it parses, prints, and sets the exit code."""
