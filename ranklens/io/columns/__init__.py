"""Step 2: which column plays which role, and its values, checked."""
