"""Everything that is kept of a log: tables of sums that merge, and their file format."""
