"""The sizes past which ranklens refuses an input."""

MAX_POSITION = 1_000_000
MAX_IMPRESSION_ROWS = 100_000
MAX_SEGMENTS = 1_000
