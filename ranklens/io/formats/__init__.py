"""Step 1: files and tables, whatever their format, as chunks of Arrow columns."""
