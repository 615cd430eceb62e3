"""`make bench`: ranklens beside decoding alone, and beside DuckDB and Polars."""
