import pytest

from tests.interop.tiny_models import save_model


@pytest.fixture(scope="session")
def hub(text, tmp_path_factory):
    """A function that gives the folder of a tiny random model, with the head of a task or none."""
    made = {}

    def folder(task=None, family="bert"):
        if (task, family) not in made:
            made[task, family] = save_model(
                tmp_path_factory.mktemp("hub"), family, text["train"], task
            )
        return made[task, family]

    return folder
