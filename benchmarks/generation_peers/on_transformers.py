"""Runs in the reference environment. For each job on a line, it prints the tokens a second.

on_transformers.py REPO THREADS
"""

import functools
import json
import sys
import time

import torch
import transformers


class Clock(transformers.generation.BaseStreamer):
    def __init__(self):
        self.times = []

    def put(self, _):
        self.times.append(time.perf_counter())

    def end(self):
        pass


@functools.cache
def model(dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=dtype)


torch.set_num_threads(int(sys.argv[2]))
for line in sys.stdin:
    dtype, prompt, count = json.loads(line)
    ids, clock = torch.tensor([prompt]), Clock()
    options = {"min_new_tokens": count + 1, "max_new_tokens": count + 1, "do_sample": False}
    with torch.inference_mode():
        model(dtype).generate(ids, attention_mask=torch.ones_like(ids), streamer=clock, **options)
    # It gets the prompt first, and then the token that the prefill gives.
    print(count / (clock.times[-1] - clock.times[1]), flush=True)
