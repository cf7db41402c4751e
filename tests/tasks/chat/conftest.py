import pytest

from tests.interop.tiny_models import save_model


@pytest.fixture(scope="package")
def llama(text, tmp_path_factory):
    """A tiny model with a template like ChatML."""
    return save_model(tmp_path_factory.mktemp("llama"), "llama", text["train"])


@pytest.fixture(scope="package")
def gpt2(text, tmp_path_factory):
    """A tiny model with no template."""
    return save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", text["train"])
