import pytest

from tests.support import require_module


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    """A tokenizer.json with one token a word. Like many published ones, it truncates and pads."""
    require_module("tokenizers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=2)
    file = tmp_path_factory.mktemp("words") / "tokenizer.json"
    tokenizer.save(str(file))
    return file
