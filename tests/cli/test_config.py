import json
from pathlib import Path

import pytest

from sparkcart import SparkCartError
from sparkcart.cli.app import main
from sparkcart.cli.config import load_options, read_settings
from sparkcart.cli.options import ScoreOptions, TrainOptions
from sparkcart.settings import ClassifierSettings, RegressorSettings

CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("maxDepth", "6", 6),
        ("minInstancesPerNode", "0.01", 0.01),
        ("maxBins", "None", None),
        ("pruning", "none", "none"),
        ("weightCol", "2024", "2024"),
        ("leafCol", "", ""),
        ("guardManyLevels", "false", False),
        ("shrinkage", "auto", "auto"),
        ("shrinkage", "2", 2.0),
        ("positiveClass", "007", "007"),
        ("positiveClass", "None", "None"),
        ("featuresCols", "a, b c,1", ["a", "b c", "1"]),
        ("featuresCols", '["a,b"]', ["a,b"]),
        ("excludeCols", "", []),
        ("thresholds", "0.2,0.8", [0.2, 0.8]),
        ("priors", "equal", "equal"),
        ("monotone", "{age = -1}", {"age": -1}),
        ("costs", '{"Yes": {"No": 5}}', {"Yes": {"No": 5}}),
        ("directives", '{"splits": []}', {"splits": []}),
    ],
)
def test_set_reads_by_type(name, text, value):
    settings = ClassifierSettings.parse(read_settings({name: text}))
    assert getattr(settings, ClassifierSettings.names()[name]) == value


@pytest.mark.parametrize("kind", [ClassifierSettings, RegressorSettings])
def test_every_setting_can_be_spelt(kind):
    defaults = kind().model_dump(by_alias=True, exclude={"positive_class"})
    spelt = {name: value if isinstance(value, str) else json.dumps(value) for name, value in defaults.items()}
    assert kind.parse(read_settings(spelt)) == kind()


def test_a_dict_from_a_file(tmp_path):
    (tmp_path / "d.json").write_text('{"splits": [1]}')
    assert read_settings({"directives": str(tmp_path / "d.json")}) == {"directives": {"splits": [1]}}


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"max_depth": "1"}, "Did you mean 'maxDepth'"),
        ({"maxDepth": "deep"}, "must be a whole number"),
        ({"monotone": "{age: 1}"}, "neither JSON nor TOML"),
        ({"directives": "absent.json"}, "Could not read absent.json"),
    ],
)
def test_bad_settings(given, says):
    with pytest.raises(SparkCartError, match=says):
        read_settings(given)


def test_flags_override_and_add_to_the_file():
    flags = {"input": "t.csv", "model": "m", "label": "y", "exclude": ["a,b"], "settings": ["maxDepth=2"]}
    options = load_options(TrainOptions, str(CONF / "churn.toml"), flags)
    assert (options.label, options.exclude) == ("y", ["customerID", "a", "b"])
    settings = ClassifierSettings.parse(read_settings(options.settings))
    assert (settings.max_depth, settings.se_rule) == (2, 1)


def test_the_demos_files_agree():
    training = load_options(TrainOptions, str(CONF / "flights.toml"), {})
    scoring = load_options(ScoreOptions, str(CONF / "flights-score.toml"), {})
    RegressorSettings.parse(read_settings(training.settings | scoring.settings))
    assert (training.model, training.test_filter) == (scoring.model, scoring.filter)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('lable = "y"', "Did you mean 'label'"),
        ("maxDepth = 3", r"under \[settings\]"),
        ('exclude = "a"', "must be a list"),
        ("input = ", "not valid TOML"),
        ('model = "m"', "--input PATH is needed"),
        ('model = "m"\ninput = "i"\ntask = "both"', "--task is 'both'.*'classification' or 'regression'"),
    ],
)
def test_bad_files(tmp_path, text, says):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(SparkCartError, match=says):
        load_options(TrainOptions, str(tmp_path / "job.toml"), {})


def test_an_absent_flag_leaves_the_files_value(tmp_path, monkeypatch, capsys):
    (tmp_path / "job.toml").write_text('model = "m"\ninput = "i"\noverwrite = true\nna = ["x"]')
    monkeypatch.setattr("sparkcart.cli.training.train", lambda options: f"{options.overwrite} {options.na}")
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--config", str(tmp_path / "job.toml")])
    assert capsys.readouterr().out == "True ['x']\n"
