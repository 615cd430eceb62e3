"""Results as text. `pages` lays a result out once, and each format draws those blocks."""
