import inspect
import pydoc
import typing
from pathlib import Path

import pyarrow as pa
import pytest

import ranklens
from docs import make_reference
from ranklens import RanklensError, api
from ranklens.errors import listing
from ranklens.options import Options
from ranklens.options.commands import COMMANDS
from ranklens.options.keywords import with_keywords

LOG = pa.table(
    {
        "impression_id": [1, 2, 3, 4],
        "position": [1, 1, 1, 1],
        "click": [1, 0, 1, 0],
        "chance": [0.5] * 4,
    }
)


def test_the_generated_functions_are_current():
    assert Path(api.__file__).read_text() == make_reference.api()


@pytest.mark.parametrize("name", COMMANDS)
def test_keywords_are_the_options_with_types_defaults_and_meanings(name):
    function, declared = getattr(ranklens, name), COMMANDS[name].declared
    keywords = {
        parameter.name: parameter.default
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    assert keywords == {option: getattr(declared(), option) for option in declared.specs(name)}
    for keyword in keywords:
        assert typing.get_type_hints(function)[keyword] is not typing.Any
        assert f"\n    {keyword}" in inspect.getdoc(function)


def test_dir_and_help_show_the_functions():
    assert set(COMMANDS) <= set(dir(ranklens))
    shown = pydoc.render_doc(ranklens, renderer=pydoc.plaintext)
    for name in COMMANDS:
        assert f"\n    {name}(" in shown


def test_a_probability_of_zero_is_a_value():
    result = ranklens.estimate(
        LOG, probability={"never": 0, "always": 1}, column={"logging_probability": "chance"}
    )
    values = {row.ranker: row.value for row in result.estimates if row.estimator == "ips"}
    assert values == {"logged": 0.5, "never": 0, "always": 1}


def test_simulate_writes_what_estimate_reads(tmp_path):
    made = ranklens.simulate(tmp_path / "log.parquet", impressions=300, score={"mine": 0})
    assert ranklens.estimate(made.files, score="mine", eta=1).log.impressions == 300


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scor": "new"}, "Unknown option 'scor'. Did you mean score?"),
        ({"margin": "1%"}, "Unknown option 'margin'."),
        ({"page_size": "ten"}, "`page_size` takes a whole number, not 'ten'."),
        ({"page_size": "--page-size"}, "`page_size` takes a whole number, not '--page-size'."),
    ],
)
def test_errors_name_the_keyword(keywords, message):
    with pytest.raises(RanklensError) as raised:
        ranklens.estimate(LOG, **keywords)
    assert str(raised.value).startswith(message)


def test_a_path_that_looks_like_a_flag_is_left_alone():
    with pytest.raises(RanklensError, match="logs --by day"):
        ranklens.estimate(Path("logs --by day"))


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Add --page-size 10, or --allow-gaps.", "Add page_size=10, or allow_gaps=True."),
        ("So add --zero-based rank.", "So add zero_based='rank'."),
        ("Use --missing zero or -c doc=NAME.", "Use missing='zero' or column='doc=NAME'."),
        ("The log's --where 'a --by b' fails.", "The log's where='a --by b' fails."),
        ("--by makes more (--depth) --jobs", "`by` makes more (`depth`) `jobs`"),
        ("Run `ranklens propensity --output F` on a--by --by.csv --html", None),
        (f"It has {listing(['a', '--score'])}.", None),
    ],
)
def test_flags_are_respelled_and_nothing_else(flags, keywords):
    assert with_keywords(flags, Options.specs()) == (keywords or flags)
