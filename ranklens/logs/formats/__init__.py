"""One reader per file format. Each gives named Arrow columns, a chunk at a time."""
