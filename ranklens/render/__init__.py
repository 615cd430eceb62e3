"""Results for people to read.

`pages` lays a result out once, as `blocks`: an `opening`, then sections of `tables` and `charts`.
`terminal`, `markdown` and `report` each draw those blocks, so the formats cannot disagree.
"""
