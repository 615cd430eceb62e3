import json

import pytest

from tests.support.logs import save, tidy_log


@pytest.fixture
def settings(cli, tmp_path):
    save(tidy_log(), tmp_path / "log.csv")
    return lambda *words, command="estimate": json.loads(
        cli(command, "log.csv", "--format", "json", *words).stdout
    )["settings"]


def test_the_command_line_wins(settings, tmp_path):
    (tmp_path / "ranklens.toml").write_text(
        'eta = 0.5\nmax-rewards = 4\nscore = "new"\nmargin = "1%"\n[column]\nuser = "device"\n'
    )
    found = settings("--propensities", "1,1,1,1,1", "--score", "order", "-c", "doc=")
    assert found["config"] == "ranklens.toml"
    assert found["max_rewards"] == 4
    assert found["rankers"] == {"order": "score"}
    assert found["cluster"] == "user"
    assert "eta" not in found["propensities"]
    assert settings("--no-config")["config"] is None


def test_pyproject_and_a_table_per_command(settings, tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.ranklens]\nclip = 3\n[tool.ranklens.diagnose]\nclip = 2\n"
    )
    assert settings()["clip"] == 3
    assert settings(command="diagnose")["clip"] == 2


def test_paths_start_at_the_file(settings, tmp_path):
    save([{"query_id": 1, "doc_id": 1001, "rank": 1}], tmp_path / "ci" / "run.csv")
    (tmp_path / "ci" / "gate.toml").write_text('run = ["mine=run.csv"]\n')
    assert settings("--config", "ci/gate.toml")["rankers"] == {"mine": "run"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("etta = 1", "Did you mean eta"),
        ('clip = "one"', "takes a number"),
        ("eta =", "TOML"),
        ("eta = 11", "from 0 to 10"),
    ],
)
def test_mistakes_name_the_file(cli, tmp_path, text, message):
    (tmp_path / "ranklens.toml").write_text(text)
    error = cli("estimate", "log.csv", code=2).stderr
    assert "ranklens.toml" in error
    assert message in error


def test_a_flag_from_the_file_holds_until_it_is_turned_off(settings, tmp_path):
    (tmp_path / "ranklens.toml").write_text("sequential = true\npropensities = [1, 1, 1, 1, 1]\n")
    assert settings()["sequential"] is True
    assert settings("--no-sequential")["sequential"] is False
