import numpy as np
import pyarrow.parquet as pq
import pytest

import ranklens
from ranklens.summary import overflow
from tests.support.logs import assert_same_numbers


@pytest.mark.parametrize("bias", [{"eta": 1, "trust_propensities": True}, {}], ids=["given", "fit"])
def test_tables_that_waited_on_disk_give_the_same_numbers(bias, tmp_path, shrink, monkeypatch):
    ranklens.simulate(tmp_path / "log.parquet", impressions=6000, queries=30)
    log = pq.read_table(tmp_path / "log.parquet")
    numbers = log["impression_id"].to_numpy()
    # The segments turn up in another order in each task, and so get other numbers there.
    markets = numbers // 500 % 5 + np.random.default_rng(0).integers(2, size=6001)[numbers]
    log = log.append_column("market", [markets]).append_column("visitor", [numbers % 701])
    options = {"score": "new", "by": "market", "column": "user=visitor", **bias}
    expected = ranklens.compare(log, **options)

    shrink(700)
    monkeypatch.setattr(overflow, "MOST_HELD", 20)
    added, add = [], overflow._added
    monkeypatch.setattr(overflow, "_added", lambda *given: added.append(given[0]) or add(*given))
    assert_same_numbers(ranklens.compare(log, jobs=2, **options), expected)
    assert len({table.columns for table in added}) >= 2  # the traffic, and the units
