"""Lower layers reach the tasks by name, so they do not pay for what they do not use."""

from tests.helpers import finish, spawn


def test_preparing_parallel_text_needs_neither_torch_nor_a_task(text, tmp_path):
    prelude = "import sys; sys.modules['torch'] = sys.modules['transformer.tasks'] = None"
    flags = "--train", *text["test"], "--dev", *text["dev"], "--memory", "--out", tmp_path / "data"
    status, log = finish(spawn("prepare", *flags, prelude=prelude))
    assert status == 0, log
    assert (tmp_path / "data" / "train.h5").exists()
