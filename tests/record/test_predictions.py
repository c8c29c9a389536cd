import numpy as np
import pytest

from tests.record import tiny

pytestmark = [pytest.mark.usefixtures("torch"), pytest.mark.filterwarnings("error:mstxan")]


def counting_model(torch, ahead):
    """Sure that the next token is the input plus `ahead`; 1 is right."""
    model = tiny.llama()

    def answer(module, args, kwargs, output):
        tokens = 3 + (kwargs["input_ids"] - 3 + ahead) % (tiny.VOCABULARY - 3)
        output["logits"] = 20.0 * torch.nn.functional.one_hot(tokens, tiny.VOCABULARY)
        return output

    model.register_forward_hook(answer, with_kwargs=True)
    return model


def word_tokenizer():
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({f"词{i}": i for i in range(tiny.VOCABULARY)}, unk_token="词1"))
    return tiny.library().PreTrainedTokenizerFast(tokenizer_object=words, pad_token="词0")


def evaluated(folder, **parts):
    tiny.trainer(folder, [tiny.monitor(folder)], **parts).evaluate()
    (record,) = tiny.records(folder, "evaluation")
    return record


def test_a_causal_model_is_shifted_stripped_and_decoded(torch, tmp_path):
    parts = {"model": counting_model(torch, 1), "processing_class": word_tokenizer()}
    record = evaluated(tmp_path, **parts)
    assert (record["match_rate"], record["valid_tokens"], record["off_by_one"]) == (1, 40, False)
    samples = tiny.records(tmp_path, "predictions")[0]["samples"]
    assert (len(samples), samples[0]) == (8, {"predicted": "词5 词6 词7 词8", "expected": "词5 词6 词7 词8"})


def test_padding_is_stripped_even_from_labels_that_keep_it(torch, tmp_path):
    data = [text | {"labels": text["input_ids"]} for text in tiny.texts(10)]
    record = evaluated(tmp_path, model=counting_model(torch, 1), eval_dataset=data)
    assert (record["match_rate"], record["valid_tokens"]) == (1, 50)


@pytest.mark.parametrize("ahead", [0, 2])
def test_predictions_off_by_one_are_flagged(torch, tmp_path, ahead):
    with pytest.warns(RuntimeWarning, match="neighbouring label"):
        record = evaluated(tmp_path, model=counting_model(torch, ahead))
    assert (record["match_rate"], record["off_by_one"]) == (0, True)


def test_labels_shifted_twice_are_flagged_before_any_training(tmp_path):
    data = [text | {"labels": [*text["labels"][1:], -100]} for text in tiny.texts(10)]
    with pytest.warns(RuntimeWarning, match="moved by one position"):
        assert evaluated(tmp_path, eval_dataset=data)["off_by_one"]


def test_an_untrained_model_that_echoes_its_input_is_not_flagged(tmp_path):
    assert not evaluated(tmp_path, model=tiny.llama(tie_word_embeddings=True, hidden_size=64))["off_by_one"]


@pytest.mark.parametrize("preprocess", [None, lambda logits, labels: logits.amax(-1)])
@pytest.mark.parametrize("batched", [False, True])
def test_the_users_own_metrics_see_what_they_would_have(torch, tmp_path, preprocess, batched):
    def run(callbacks):
        seen = []

        def metrics(output, compute_result=True):
            seen.append((np.asarray(output.predictions), np.asarray(output.label_ids), compute_result))
            return {"mine": len(seen)}

        parts = {"compute_metrics": metrics, "preprocess_logits_for_metrics": preprocess}
        arguments = {"batch_eval_metrics": batched}
        result = tiny.trainer(
            tmp_path, callbacks, model=counting_model(torch, 1), arguments=arguments, **parts
        ).evaluate()
        return seen, result["eval_mine"], result["eval_loss"], sorted(result)

    np.testing.assert_equal(run([tiny.monitor(tmp_path)]), run([]))
    assert tiny.records(tmp_path, "evaluation")[0]["match_rate"] == 1


def test_no_logits_are_gathered_for_the_monitors_sake(tmp_path):
    trainer = tiny.trainer(tmp_path, [tiny.monitor(tmp_path)])
    output = trainer.evaluation_loop(trainer.get_eval_dataloader(), "Evaluation", prediction_loss_only=True)
    assert (output.predictions, trainer.compute_metrics) == (None, None)


def test_predict_and_several_datasets_are_told_apart(torch, tmp_path):
    datasets = {"a": tiny.texts(3), "b": tiny.texts(5)}
    trainer = tiny.trainer(
        tmp_path, [tiny.monitor(tmp_path)], model=counting_model(torch, 1), eval_dataset=datasets
    )
    trainer.evaluate()
    assert trainer.predict(tiny.texts(2)).predictions.shape == (2, 8, tiny.VOCABULARY)
    trainer.predict([{"input_ids": [3, 4, 0], "attention_mask": [1, 1, 0]}], metric_key_prefix="bare")
    found = [
        (row["dataset"], row["valid_tokens"], row["match_rate"])
        for row in tiny.records(tmp_path, "evaluation")
    ]
    assert found == [("eval_a", 12, 1), ("eval_b", 20, 1), ("test", 8, 1), ("bare", 0, None)]
    assert tiny.records(tmp_path, "predictions")[-1]["samples"] == [{"predicted": "4 5", "expected": ""}]


@pytest.mark.parametrize("task", ["SequenceClassification", "TokenClassification"])
def test_classes_are_neither_shifted_nor_taken_for_padding(tmp_path, task):
    per_token = task == "TokenClassification"
    data = [
        t | {"labels": [0, 1, 0, 0, 1, 1, -100, -100] if per_token else i % 2}
        for i, t in enumerate(tiny.texts(10))
    ]
    model = tiny.llama(task, id2label={0: "no", 1: "yes"})
    output = tiny.trainer(tmp_path, [tiny.monitor(tmp_path)], model=model).predict(data)
    right = (output.predictions.argmax(-1) == output.label_ids)[output.label_ids >= 0]
    (record,) = tiny.records(tmp_path, "evaluation")
    assert (record["match_rate"], record["valid_tokens"]) == (right.mean(), 60 if per_token else 10)
    assert tiny.records(tmp_path, "predictions")[0]["samples"][0]["expected"].startswith("no")


def test_regression_has_no_match_rate(tmp_path):
    data = [text | {"labels": 0.5} for text in tiny.texts(4)]
    record = evaluated(tmp_path, model=tiny.llama("SequenceClassification", num_labels=1), eval_dataset=data)
    assert record["match_rate"] is None
    assert record["loss"] > 0


@pytest.mark.parametrize("generate", [False, True])
def test_an_encoder_decoder_is_matched_with_and_without_generation(tmp_path, generate):
    transformers = tiny.library()
    transformers.set_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    config = transformers.T5Config(vocab_size=tiny.VOCABULARY, decoder_start_token_id=0, **sizes)
    data = [text | {"labels": [7, 8, 9, 1, -100]} for text in tiny.texts(4)]
    arguments = {"predict_with_generate": generate, "generation_max_length": 6, "max_steps": 30}
    model = transformers.T5ForConditionalGeneration(config)
    trainer = tiny.trainer(
        tmp_path,
        [tiny.monitor(tmp_path)],
        model=model,
        kind="Seq2Seq",
        arguments=arguments,
        train_dataset=data,
    )
    trainer.train()
    trainer.predict(data)
    (record,) = tiny.records(tmp_path, "evaluation")
    assert (record["match_rate"], record["valid_tokens"]) == (1, 16)
    assert tiny.records(tmp_path, "predictions")[0]["samples"][0]["predicted"] == "7 8 9 1"


def test_a_decoders_generation_is_matched_without_its_prompt(torch, tmp_path):
    data = [{"input_ids": [0, 3, 4], "attention_mask": [0, 1, 1], "labels": [-100, 5, 6]}]
    arguments = {"predict_with_generate": True, "generation_max_length": 6}
    model = counting_model(torch, 1)
    tiny.trainer(
        tmp_path, [tiny.monitor(tmp_path)], model=model, kind="Seq2Seq", arguments=arguments
    ).predict(data)
    assert tiny.records(tmp_path, "evaluation")[0]["match_rate"] == 1
    assert tiny.records(tmp_path, "predictions")[0]["samples"] == [{"predicted": "5 6 7", "expected": "5 6"}]


@pytest.mark.parametrize("shifted_in_data", [False, True])
def test_a_plain_module_is_causal_when_its_labels_repeat_its_inputs(torch, tmp_path, shifted_in_data):
    class Plain(torch.nn.Linear):
        def forward(self, input_ids, attention_mask, labels):
            return torch.zeros(()), torch.nn.functional.one_hot(input_ids + 1, tiny.VOCABULARY).float()

    data = [t | {"labels": [*t["labels"][1:], -100]} if shifted_in_data else t for t in tiny.texts(10)]
    record = evaluated(tmp_path, model=Plain(1, 1), eval_dataset=data)
    assert (record["match_rate"], record["valid_tokens"], record["off_by_one"]) == (1, 40, False)


def test_a_removed_callback_lets_go_of_the_trainer(tmp_path):
    callback = tiny.monitor(tmp_path)
    trainer = tiny.trainer(tmp_path, [callback])
    trainer.remove_callback(callback)
    trainer.evaluate()
    assert not {"train", "prediction_step", "evaluation_loop"} & set(vars(trainer))
    assert not (tmp_path / "monitor").exists()
