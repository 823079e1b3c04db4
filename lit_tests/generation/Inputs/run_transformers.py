"""Runs in the reference environment: the answer of transformers to each job of a JSON list.

A job has a "model". With "ids", the answer is the logits. With a "prompt", it is the prompt's tokens
and 64 greedy ones. With only "samples", a .npy file, it is their transcript.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers


def logits(job):
    config, ids = transformers.AutoConfig.from_pretrained(job["model"]), torch.tensor([job["ids"]])
    if "samples" not in job:
        return decoder(job)(ids).logits[0].tolist()
    seconds = config.max_source_positions // 50
    extractor = transformers.WhisperFeatureExtractor(config.num_mel_bins, chunk_length=seconds)
    return whisper(job)(features(extractor, job), decoder_input_ids=ids).logits[0].tolist()


def decoder(job):
    return transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)


def whisper(job):
    return transformers.WhisperForConditionalGeneration.from_pretrained(job["model"])


def features(extractor, job):
    samples = np.load(job["samples"])
    return extractor(samples, sampling_rate=16000, return_tensors="pt").input_features


def continuation(job):
    if isinstance(ids := job["prompt"], str):
        tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": ids}]
            ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        else:
            ids = tokenizer(ids)["input_ids"]
    inputs = torch.tensor([ids])
    whole = decoder(job).generate(
        inputs, attention_mask=torch.ones_like(inputs), max_new_tokens=64, do_sample=False
    )
    return {"prompt_tokens": ids, "tokens": whole[0, len(ids) :].tolist()}


def transcript(job):
    processor = transformers.WhisperProcessor.from_pretrained(job["model"])
    tokens = whisper(job).generate(features(processor.feature_extractor, job))
    return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


torch.set_grad_enabled(False)
path = Path(sys.argv[1])
jobs = json.loads(path.read_text())
answers = [
    (logits if "ids" in x else continuation if "prompt" in x else transcript)(x) for x in jobs
]
path.write_text(json.dumps(answers))
