"""Vocabularies that grow for fine-tuning, mBART's tokenizer, and rates that decay by layer."""

import peft
import pytest
import sentencepiece
import torch
import transformers as hf

from tests.helpers import MICRO, read_lines, to_batch, weights, write_lines
from tests.interop.test_huggingface import make_config, make_tokenizer
from tests.interop.tiny_models import save_model
from transformer import Corpus, Translator, prepare, train
from transformer.model.file import load_model
from transformer.model.interface import forced_scores

NEW = "We Łódź ŁŁ will."
GENTLE = {"train.max_updates": 1, "optim.lr": 1e-12, "decode.max_length": 2, "device": "cpu"}


def hub_model(family, text, folder):
    folder.mkdir()
    files = [str(path) for path in text["train"]]
    if family == "mbart":
        make_tokenizer("t5", folder, files)
        model = sentencepiece.SentencePieceProcessor(str(folder / "sp.model"))
        pieces = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")]
        pieces += [(model.id_to_piece(at), model.get_score(at)) for at in range(3, 150)]
        tokenizer = hf.MBartTokenizer(vocab=pieces)
        config = make_config("bart", tokenizer).to_diff_dict()
        config = hf.AutoConfig.for_model(
            **config | {"model_type": "mbart", "decoder_start_token_id": None}
        )
    else:
        config = make_config(family, tokenizer := make_tokenizer(family, folder, files))
    torch.manual_seed(0)
    hf.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    return f"hf:{folder / 'model'}"


@pytest.mark.parametrize("family", ["sentencepiece", "words", "t5", "marian", "nllb"])
def test_new_tags_codes_and_characters_get_rows_and_the_old_ones_stay(
    h5nmt, text, tmp_path, family
):
    codes = {"source_lang": "eng_Latn", "target_lang": "new_Latn"} if family == "nllb" else {}
    if family in ("sentencepiece", "words"):
        prepare(
            text["test"],
            text["dev"],
            tmp_path / "old",
            tokenizer="words" if family == "words" else None,
        )
        start = str(train(tmp_path / "old", tmp_path / "start", "tiny", MICRO | GENTLE))
    else:
        start = hub_model(family, text, tmp_path / "start")
    corpus = Corpus([write_lines(tmp_path / "new", [NEW] * 10)] * 2, "<new>")
    prepare(corpus, corpus, tmp_path / "data", vocab_from=start, grow_vocab=True, **codes)
    lora = {"lora.rank": 2} if family == "t5" else {}
    tuned = train(
        tmp_path / "data", tmp_path / "run", "finetune", GENTLE | lora | {"train.init_from": start}
    )

    old, new = load_model(start).network, load_model(tuned).network
    source, target = new.vocabularies.sides
    assert not target.dropped([NEW]) and target.decode([target.encode([NEW])[0][:-1]]) == [NEW]
    assert {"Łódź" if family == "words" else "Ł", *codes.values()} <= {*target.pieces}
    plain, tagged = (new.vocabularies.encode([["We"]], tag)[0][0] for tag in ("", "<new>"))
    assert len(tagged) == len(plain) + 1 and "<new>" in "".join(source.pieces[i] for i in tagged)
    for name, before in old.weights().items():
        after = new.weights().get(name, before)[tuple(map(slice, before.shape))]
        torch.testing.assert_close(after, before)
    if lora:
        assert "model.shared.weight" not in new.base_weights()
        said = h5nmt("export", tuned, "--format", "adapter", "--out", tmp_path / "adapter").err
        assert f"resize_token_embeddings({len(source)})" in said
        base = hf.AutoModelForSeq2SeqLM.from_pretrained(start.removeprefix("hf:"))
        base.resize_token_embeddings(len(source))
        adapted = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
        ids = torch.tensor(target.encode([NEW]))
        inputs = {"input_ids": ids, "decoder_input_ids": ids}
        torch.testing.assert_close(adapted(**inputs).logits, new.model(**inputs).logits)
    if start.startswith("hf:"):
        h5nmt("export", tuned, "--format", "huggingface", "--out", tmp_path / "out")
        tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path / "out")
        assert tokenizer(text_target=NEW).input_ids == target.encode([NEW])[0]
        hf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")


def test_an_encoder_gains_characters_and_its_layers_learn_at_their_own_rates(text, tmp_path):
    start = f"hf:{save_model(tmp_path / 'start', 'bert', text['train'], 'classify')}"
    table = write_lines(tmp_path / "t.tsv", [f"{NEW}\tlong", "We\tshort"] * 2)
    prepare(table, table, tmp_path / "data", task="classify", vocab_from=start, grow_vocab=True)
    settings = GENTLE | {"train.init_from": start, "optim.weight_decay": 0, "optim.warmup": 0}
    before = weights(train(tmp_path / "data", tmp_path / "a", None, settings))
    tuned = train(
        tmp_path / "data",
        tmp_path / "b",
        None,
        settings | {"optim.lr": 0.01, "optim.layer_decay": 0.5},
    )
    assert not load_model(tuned).network.vocabularies.sides[0].dropped([NEW])
    steps = {name: abs(new - before[name]).max() for name, new in weights(tuned).items()}
    names = (
        "classifier",
        *(f"bert.encoder.layer.{n}.output.dense" for n in (1, 0)),
        "bert.embeddings.word_embeddings",
    )
    found = [steps[f"model.{name}.weight"] for name in names]
    assert [step / found[0] for step in found] == pytest.approx([1, 0.5, 0.25, 0.125], rel=0.01)


@torch.no_grad()
def test_mbart_ends_sources_with_their_code_and_starts_from_the_targets(h5nmt, text, tmp_path):
    start, (sources, targets) = (
        hub_model("mbart", text, tmp_path / "start"),
        map(read_lines, text["dev"]),
    )
    tokenizer = hf.AutoTokenizer.from_pretrained(start[3:], src_lang="en_XX", tgt_lang="de_DE")
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(start[3:])
    inputs = tokenizer(sources[0], text_target=targets[0], return_tensors="pt")
    assert tokenizer.convert_ids_to_tokens(inputs.labels[0, -2:]) == ["</s>", "de_DE"]
    expected = model(**inputs).logits[0].log_softmax(1).gather(1, inputs.labels.T)[:-1].sum()
    codes = {"source_lang": "en_XX", "target_lang": "de_DE"}
    (scored,) = Translator.load(start, **codes).score(sources[:1], targets[:1])
    assert scored.logprob == pytest.approx(float(expected), abs=1e-3)

    # New pieces would take a share of the probability that is compared below.
    prepare(
        text["test"], text["dev"], tmp_path / "data", vocab_from=start, grow_vocab=False, **codes
    )
    with torch.enable_grad():
        tuned = train(
            tmp_path / "data", tmp_path / "run", None, GENTLE | {"train.init_from": start}
        )
    h5nmt("export", tuned, "--format", "huggingface", "--out", tmp_path / "out")
    network = load_model(f"hf:{tmp_path / 'out'}").network
    batch = to_batch(network.vocabularies.encode([sources[:1], targets[:1]]))
    assert float(forced_scores(network, batch)[0]) == pytest.approx(float(expected), abs=1e-3)
    shipped = hf.GenerationConfig.from_pretrained(tmp_path / "out")
    assert shipped.decoder_start_token_id == tokenizer.convert_tokens_to_ids("de_DE")
