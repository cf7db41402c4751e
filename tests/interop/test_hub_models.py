"""Models as the hub has them: revisions, nested configs, limits, odd caches, several end tokens."""

import json
import shutil

import pytest
import torch
import transformers as hf

from tests.helpers import read_lines, to_batch, write_lines
from tests.interop.test_huggingface import make_config, make_tokenizer
from tests.interop.tiny_models import SHAPE, save_model, tokenizer_for
from transformer import InputError, Translator, prepare, train
from transformer.interop.export import export
from transformer.interop.huggingface import causal, hub
from transformer.model.file import load_model

LINES = ["We will go there", "No", "They do"]


@pytest.fixture(scope="module")
def gpt2(text, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", text["train"])


def save_causal(folder, config_for, text):
    tokenizer = tokenizer_for("gpt2", text["train"])
    ids = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id)
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(config_for(ids | {"vocab_size": len(tokenizer)}))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def assert_beams_score_as_forced(name):
    for best, *_ in Translator.load(name).search(LINES, beam=2, max_length=4, detail=True):
        assert best.logprob == pytest.approx(sum(p for _, p in best.token_logprobs), abs=1e-3)


def fine_tune(name, text, folder, **settings):
    prepare(text["dev"], text["dev"], folder / "data", vocab_from=name)
    settings |= {"train.init_from": name, "train.max_updates": 2, "validation.metric": "loss"}
    return train(folder / "data", folder / "run", overrides=settings | {"decode.max_length": 3})


def test_a_revision_reaches_each_download_and_the_adapter(gpt2, text, tmp_path, monkeypatch):
    asked = []

    def redirect(auto_class):
        load = auto_class.from_pretrained

        def from_folder(name, **options):
            if name != "some/model":
                return load(name, **options)
            asked.append(options.pop("revision", None))
            return load(gpt2, **options)

        monkeypatch.setattr(auto_class, "from_pretrained", from_folder)

    for auto_class in (hf.AutoConfig, hf.AutoTokenizer, hf.AutoModelForCausalLM):
        redirect(auto_class)
    run = fine_tune("hf:some/model@v2", text, tmp_path, **{"lora.rank": 2})
    assert len(asked) >= 3 and set(asked) == {"v2"}
    export(run, "adapter", tmp_path / "adapter")
    config = json.loads((tmp_path / "adapter" / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("some/model", "v2")
    assert hf.GenerationConfig.from_pretrained(tmp_path / "adapter").max_new_tokens == 3


def test_a_folder_has_no_revision_but_may_have_an_at_sign(gpt2, tmp_path):
    with pytest.raises(InputError, match="has no revisions"):
        load_model(f"hf:{gpt2}@v2")
    (tmp_path / "a@b").mkdir()
    assert hub.split_revision(str(tmp_path / "a@b")) == (str(tmp_path / "a@b"), None)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_model_with_a_nested_config_trains_its_text_part(text, tmp_path, rank):
    def config_for(ids):
        vision = {key: SHAPE[key] for key in list(SHAPE)[:4]} | {"image_size": 8, "patch_size": 4}
        language = SHAPE | ids | {"num_key_value_heads": 1, "head_dim": 8}
        return hf.Gemma3Config(text_config=language, vision_config=vision, mm_tokens_per_image=4)

    name = save_causal(tmp_path / "start", config_for, text)
    assert load_model(name).network.max_positions == SHAPE["max_position_embeddings"]
    settings = {"lora.rank": rank, "gate.enabled": True, "model.attention_dropout": 0.25}
    run = fine_tune(name, text, tmp_path, **settings)
    network = load_model(run).network
    assert network.model.config.text_config.attention_dropout == 0.25
    trained = [key for key, weight in network.named_parameters() if weight.requires_grad]
    assert trained and all(".language_model." in key for key in trained)
    assert_beams_score_as_forced(run)


def test_mamba_is_decoded_without_its_cache(text, tmp_path):
    def config_for(ids):
        return hf.MambaConfig(hidden_size=16, state_size=4, num_hidden_layers=1, **ids)

    name = save_causal(tmp_path, config_for, text)
    assert_beams_score_as_forced(name)


def test_a_cache_that_gives_other_results_is_not_used(gpt2, monkeypatch):
    assert load_model(f"hf:{gpt2}").network.settings.has_usable_cache
    # As a model does that takes the padding for text.
    monkeypatch.setattr(
        causal.CausalDecoding, "_positions", lambda self: torch.ones_like(self.mask).cumsum(1) - 1
    )
    assert not load_model(f"hf:{gpt2}").network.settings.has_usable_cache
    assert_beams_score_as_forced(f"hf:{gpt2}")


def test_any_end_token_of_the_generation_config_ends_a_text(gpt2, tmp_path):
    tokenizer = hf.AutoTokenizer.from_pretrained(gpt2)
    model = hf.AutoModelForCausalLM.from_pretrained(gpt2)
    prompt = tokenizer("We will", return_tensors="pt").input_ids
    written = model.generate(prompt, max_new_tokens=1)
    ends = [tokenizer.eos_token_id, int(written[0, -1])]
    folder = shutil.copytree(gpt2, tmp_path / "model")
    hf.GenerationConfig(eos_token_id=ends).save_pretrained(folder)
    for start, first_token in ((gpt2, ends[1]), (folder, ends[0])):
        network = load_model(f"hf:{start}").network
        (source,) = network.vocabularies.encode([["We will"]])
        with torch.no_grad():
            decoding = network.begin(to_batch([source, source]).sources, 1)
            assert decoding.step(torch.zeros((1, 1), dtype=torch.long)).argmax() == first_token
    export(f"hf:{folder}", "huggingface", tmp_path / "out")
    assert hf.GenerationConfig.from_pretrained(tmp_path / "out").eos_token_id == ends


def save_encoder_decoder(family, folder, text, **changes):
    folder.mkdir()
    tokenizer = make_tokenizer(family, folder, [str(path) for path in text["train"]])
    config = make_config(family, tokenizer)
    config.update(changes)
    hf.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def test_a_source_is_taken_whole_up_to_the_models_own_limit(h5nmt, text, tmp_path):
    name = save_encoder_decoder("bart", tmp_path / "bart", text, max_position_embeddings=1024)
    flags = ["translate", name, "--beam", 1, "--max-length", 2]
    assert "pieces" not in h5nmt(*flags, stdin="x" * 1000 + "\n").err
    assert "pieces" in h5nmt(*flags, stdin="x" * 1030 + "\n").err


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2"])
def test_line_breaks_and_indentation_are_learned_and_exported(gpt2, text, tmp_path, family):
    name = f"hf:{gpt2}" if family == "gpt2" else save_encoder_decoder(family, tmp_path / "m", text)
    code = "def we(x):\n    if x:\n\treturn x\n\nwe(1)"
    pairs = write_lines(tmp_path / "code.jsonl", [json.dumps({"a": "We\n  will", "b": code})])
    prepare(pairs, pairs, tmp_path / "data", columns="a,b", vocab_from=name)
    settings = {"train.init_from": name, "train.max_updates": 1, "decode.max_length": 2}
    run = train(tmp_path / "data", tmp_path / "run", overrides=settings)
    export(run, "huggingface", tmp_path / "out")
    for model in (run, f"hf:{tmp_path / 'out'}"):
        target = load_model(model).network.vocabularies.target
        assert target.detokenize(target.round_trip(target.normalize_target(code))) == code


@pytest.mark.parametrize(
    "decode", [{"decode.max_length": 9}, {"decode.max_length_ratio": 0.5, "decode.beam": 2}]
)
def test_an_export_decodes_as_its_model_with_no_limit_given(gpt2, text, tmp_path, decode):
    pairs = write_lines(tmp_path / "pairs.tsv", ["We will go.\tJa ja", "They do not.\tNein so"])
    prepare(pairs, pairs, tmp_path / "data", vocab_from=f"hf:{gpt2}")
    settings = {"train.init_from": f"hf:{gpt2}", "train.max_updates": 1, "decode.beam": 1}
    run = train(tmp_path / "data", tmp_path / "run", overrides=settings | decode)
    export(run, "huggingface", tmp_path / "out")
    lines = read_lines(text["dev"][0])[:6]
    ours = [best for best, *_ in Translator.load(run).search(lines)]
    assert any(best.truncated for best in ours)
    assert Translator.load(f"hf:{tmp_path / 'out'}").translate(lines) == [b.text for b in ours]
    if "decode.max_length" in decode:  # which is the kind of limit that `generate` can follow too
        limit = hf.GenerationConfig.from_pretrained(tmp_path / "out").max_new_tokens
        assert {best.tokens - 1 for best in ours if best.truncated} == {limit}
