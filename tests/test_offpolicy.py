import polars as pl
import pytest
from pytest import approx

from ranklens import offpolicy
from studies.method import CANDIDATE, CURVE, LOGGER, METRIC, WORLD
from tests.support.logs import save


def test_a_log_may_be_any_table_or_a_path_and_a_policy_a_column(tmp_path):
    log = WORLD.simulate(LOGGER, CURVE, n_impressions=300, seed=0)
    scored = log.append_column("model", [CANDIDATE.scores.take(log["doc_id"].to_numpy())])
    expected = offpolicy.snips(log, CANDIDATE, CURVE, METRIC, clip=5)
    assert expected.estimator == "snips"
    assert expected.clip == 5
    assert expected.n_clipped > 0
    for form in (scored.to_pandas(), pl.from_arrow(scored), save(scored, tmp_path / "log.parquet")):
        assert offpolicy.snips(form, "model", CURVE, METRIC, clip=5).value == approx(expected.value)


def test_top_k_of_all_documents_is_their_attractiveness():
    assert WORLD.value(LOGGER, offpolicy.topk_discount(10)) == approx(
        WORLD.attractiveness.sum() / 100
    )


@pytest.mark.parametrize("values", [[], [0], [1, 1.1], [float("nan")]])
def test_bad_propensities(values):
    with pytest.raises(ValueError, match="probabilities"):
        offpolicy.Propensity(values)
