"""Answer questions about a passage with a compiled DistilBERT.

    python examples/answer_question.py [QUESTION ...] [--passage FILE]

It needs tokenizers, and downloads 260 MB of weights from Hugging Face once.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

import oneflow_iree as ofi
from oneflow_iree.models.transformers import from_pretrained

REPO = "distilbert/distilbert-base-cased-distilled-squad"
PASSAGE = (
    "The lighthouse on Skerry Point was built in 1871 by Margaret Hale, an engineer from Glasgow. "
    "Its lamp burned paraffin until a cable reached the island, and can be seen from 19 miles "
    "away. The last keeper left in 1988, and his cottage is now a hostel for birdwatchers."
)
QUESTIONS = ("Who built the lighthouse?", "When did the last keeper leave?")
WINDOW, OVERLAP, LONGEST_QUESTION, LONGEST_ANSWER = 384, 128, 128, 30


def as_inputs(window: Encoding) -> list[NDArray[np.int64]]:
    """A batch of one, in the order that the model takes."""
    return [np.array([row]) for row in (window.ids, window.attention_mask, window.type_ids)]


def best_span(model: ofi.CompiledModel, window: Encoding) -> tuple[float, int, int]:
    """The score of the likeliest answer in a window, and where it is in the passage's text."""
    starts, ends = model(*as_inputs(window))
    in_passage = np.array([sequence == 1 for sequence in window.sequence_ids])
    allowed = np.tril(np.triu(np.outer(in_passage, in_passage)), LONGEST_ANSWER - 1)
    scores = np.where(allowed, np.add.outer(starts[0], ends[0]), -np.inf)
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return scores[first, last], window.offsets[first][0], window.offsets[last][1]


def windows(tokenizer: Tokenizer, question: str, passage: str) -> list[Encoding]:
    """The question beside each of some overlapping parts of the passage."""
    asked, text = (tokenizer.encode(x, add_special_tokens=False) for x in (question, passage))
    if not 0 < len(asked) <= LONGEST_QUESTION:
        raise ValueError(f"a question must have 1 to {LONGEST_QUESTION} tokens, not {len(asked)}")
    if not len(text):
        raise ValueError("the passage is empty")
    text.truncate(WINDOW - len(asked) - tokenizer.num_special_tokens_to_add(True), OVERLAP)
    first = tokenizer.post_process(asked, text)
    return [first, *first.overflowing]


def answer_all(questions: list[str], passage: str) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    asked = [windows(tokenizer, question, passage) for question in questions]

    # One compile serves every length of question and passage.
    any_length = {index: {1: "seq"} for index in range(3)}
    model = ofi.compile(from_pretrained(REPO), *as_inputs(asked[0][0]), dynamic=any_length)

    for question, parts in zip(questions, asked, strict=True):
        _, start, end = max(best_span(model, window) for window in parts)
        print(f"Q: {question}\nA: {passage[start:end]}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Answer questions about a passage.")
    parser.add_argument("questions", nargs="*", metavar="QUESTION")
    parser.add_argument("--passage", type=Path, help="a text file; by default, on a lighthouse")
    arguments = parser.parse_args()
    if arguments.passage and not arguments.questions:
        parser.error("give a question about the passage")
    try:
        passage = arguments.passage.read_text("utf-8") if arguments.passage else PASSAGE
        answer_all(arguments.questions or list(QUESTIONS), passage)
    except (OSError, ValueError, ofi.Error) as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
