import pytest

from jaffect import InputError, storage
from jaffect.tasks import settings


def test_settings_apply_as_config_recipe_quick_overrides():
    overrides = {"recipe": "thesis", "embed.epochs": "7", "search.momentum": "(0.5, 0.6)"}
    config = settings.resolve("ser_blstm", True, overrides | {"train.fine_tune": "True"})
    assert config.train.optimizer == "sgd"
    assert config.train.epochs == settings.resolve("ser_blstm", True).train.epochs < 100
    assert (config.embed.epochs, config.search.momentum, config.train.fine_tune) == (
        7,
        (0.5, 0.6),
        True,
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.epoch": 1}, "did you mean train.epochs"),
        ({"context": "2.5"}, "takes a value like 5"),
        ({"train.learning_rate": "nan"}, "takes a value like"),
        ({"train.balance": "maybe"}, "takes a value like True"),
        ({"recipe": "other"}, "one of default, thesis"),
    ],
)
def test_wrong_settings_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        settings.resolve("ser_blstm", overrides=overrides)


def test_a_config_file_can_build_on_a_shipped_one(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from jaffect.configs import ser_mlp\n"
        "def get_config():\n"
        "    config = ser_mlp.get_config()\n"
        "    config.context = 3\n"
        "    return config\n"
    )
    config = settings.resolve(tmp_path / "mine.py")
    assert (config.context, config.blstm_layers) == (3, 0)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    storage.write_text(tmp_path / "a.txt", "earlier")
    with pytest.raises(OSError, match="full"), storage.atomic(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
