"""Where bytes live: local and remote paths, safe writing and temporary files."""
