"""The method. Start at `base.py`, then `ips.py`; `driver.py` runs any estimator."""
