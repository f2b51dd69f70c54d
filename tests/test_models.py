import pytest
import tiny
from transformers import AutoTokenizer

from selectivedp import InputError
from selectivedp.models import from_pretrained


@pytest.mark.parametrize("family", ["gpt2", "bert", "roberta", "t5"])
def test_a_cached_config_alone_is_not_taken_for_a_tokenizer(family, tmp_path, monkeypatch):
    tiny.stock(family, "classification").config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="holds no tokenizer"):
        from_pretrained(AutoTokenizer, tmp_path, "tokenizer")

    def hub(name, local_files_only=False, real=AutoTokenizer.from_pretrained, **options):
        return real(tmp_path) if local_files_only else downloaded

    downloaded = tiny.tokenizer()
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", hub)
    assert from_pretrained(AutoTokenizer, "some/model", "tokenizer") is downloaded
