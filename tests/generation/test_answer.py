import random

import pytest
from tokenizers import Tokenizer, decoders, models

from triton_rag.rag.generation.answer import AnswerDecoder

WORDS = ["The", " end", " END", "\n", "\n\n", " ", "備份", "👩‍👩‍👧", "é", "ab", "aab", "a", ".", "\ufffd"]


def answer_text(tokenizer, token_ids, stop_words=()):
    answer = AnswerDecoder(tokenizer, stop_words)
    return answer.add(token_ids) + answer.finish()


def pieces(tokenizer, ids, stop_words, rng):
    answer, shown = AnswerDecoder(tokenizer, stop_words), []
    while ids:
        size = rng.randint(1, 4)
        shown.append(answer.add(ids[:size]))
        ids = ids[size:]
    return [*shown, answer.finish()]


@pytest.mark.parametrize("seed", range(5))
def test_pieces_join_to_the_text_before_the_first_stop_word(chat, seed):
    rng = random.Random(seed)
    for _ in range(200):
        text = "".join(rng.choices(WORDS, k=rng.randint(0, 12)))
        stop_words = rng.choice([[], ["The end"], ["\n\n"], ["aab"], ["份👩"], [" END", "é."]])
        ids = chat.tokenizer.encode(text, add_special_tokens=False).ids
        cut = min((text.find(word) for word in stop_words if word in text), default=len(text))

        assert "".join(pieces(chat.tokenizer, ids, stop_words, rng)) == text[:cut].strip()
        assert answer_text(chat.tokenizer, ids, stop_words) == text[:cut].strip()


def test_text_is_shown_as_soon_as_it_is_safe(chat):
    answer = AnswerDecoder(chat.tokenizer, ["The end"])
    shown = [answer.add([token]) for token in chat.tokenizer.encode("Go. The enemy").ids]

    assert shown == ["Go", ".", "", " The enemy"]


def test_an_answer_cut_inside_a_character_keeps_the_rest(chat):
    assert answer_text(chat.tokenizer, chat.tokenizer.encode("ok 👧").ids[:-1]) == "ok \ufffd"


def test_sentencepiece_spaces_and_bytes_survive():
    vocabulary = ["▁Hello", "▁world", "<0xE5>", "<0x82>", "<0x99>", "▁"]
    tokenizer = Tokenizer(
        models.BPE({token: n for n, token in enumerate(vocabulary)}, [], byte_fallback=True)
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)

    assert answer_text(tokenizer, [0, 1, 5, 2, 3, 4, 2, 3, 4, 1]) == "Hello world 備備 world"
