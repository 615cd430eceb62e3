"""Logs whose true values are known, for trying ranklens out and for measuring its error rates."""
