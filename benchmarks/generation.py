"""Tokens a second at batch 1, against llama.cpp and transformers, in alternating turns.

    .venv/bin/python benchmarks/generation.py --llama-cpp FOLDER [REPO ...]

FOLDER has llama-bench and llama-quantize. Build them for this processor: conda-forge's use only
SSE3, and are several times slower. Our time and that of transformers include choosing each token,
and llama-bench's does not. The exit status is 1 if a ratio is under its goal.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import psutil

from oneflow_iree.models.decoders import Generator
from oneflow_iree.models.repositories import Repository
from oneflow_iree.support.environments import REFERENCE, Environment
from oneflow_iree.support.files import scratch_folder
from oneflow_iree.support.text_tables import markdown_table

REPOS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
GGUF = Environment("gguf", "3.11", ("gguf==0.19.0", "safetensors"))
PEERS = Path(__file__).with_name("generation_peers")
TOKENS = 64
# The weights' bits, a peer, its formats of which the faster counts, and the goal.
MATCHES = (
    (32, "transformers", ("float32",), 1.5),
    (16, "transformers", ("bfloat16",), 1.5),
    (16, "llama.cpp", ("F16", "BF16"), 1),
    (8, "llama.cpp", ("Q8_0",), 1),
)


def ours(repo: str, bits: int, folder: Path, threads: int) -> Callable[[list[int]], float]:
    if not (bundle := folder / f"{bits}.ofi").exists():
        command = [Path(sys.executable).with_name("oneflow-iree"), "generate", f"hf:{repo}"]
        subprocess.run([*command, f"--weight-bits={bits}", "-o", bundle], check=True, stdout=2)
    generator = Generator.load(bundle, threads=threads)
    generator.recipe = msgspec.structs.replace(generator.recipe, stop_tokens=[])

    def turn(prompt: list[int]) -> float:
        generation = generator.generate(prompt, max_tokens=TOKENS + 1)
        next(generation)
        start, before = time.perf_counter(), len(generation.tokens)
        generation.finish()
        return (len(generation.tokens) - before) / (time.perf_counter() - start)

    return turn


def llama_cpp(
    repo: str, kind: str, folder: Path, threads: int, programs: Path
) -> Callable[[list[int]], float]:
    whole, model = folder / "F32.gguf", folder / f"{kind}.gguf"
    if not whole.exists():
        names = ("config.json", "tokenizer.json", "model.safetensors")
        command = [GGUF.python, PEERS / "to_gguf.py", *map(Repository.named(repo).file, names)]
        subprocess.run([*command, whole], env=GGUF.variables(), check=True)
    run = partial(subprocess.run, check=True, capture_output=True)
    if not model.exists():
        run([programs / "llama-quantize", whole, model, kind])

    def turn(prompt: list[int]) -> float:
        flags = f"-t {threads} -p 0 -n {TOKENS} -d {len(prompt)} -r 1 -ngl 0 -o json".split()
        (result,) = json.loads(run([programs / "llama-bench", "-m", model, *flags]).stdout)
        return float(result["avg_ts"])

    return turn


def measure(repo: str, folder: Path, arguments: argparse.Namespace) -> dict[str, list[float]]:
    threads, pipe = arguments.threads, subprocess.PIPE
    turns = {f"{bits}": ours(repo, bits, folder, threads) for bits in (32, 16, 8)}
    for kind in ("F16", "BF16", "Q8_0"):
        turns[kind] = llama_cpp(repo, kind, folder, threads, arguments.llama_cpp)
    command = [REFERENCE.python, PEERS / "on_transformers.py", repo, str(threads)]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=REFERENCE.variables()
    ) as peer:

        def in_transformers(dtype: str, prompt: list[int]) -> float:
            print(json.dumps([dtype, prompt, TOKENS]), file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        turns |= {dtype: partial(in_transformers, dtype) for dtype in ("float32", "bfloat16")}
        prompt = list(range(1000, 1000 + arguments.prompt_tokens))
        rounds = [[turn(prompt) for turn in turns.values()] for _ in range(arguments.rounds)]
    return dict(zip(turns, map(list, zip(*rounds, strict=True)), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repos", nargs="*", default=REPOS)
    parser.add_argument("--llama-cpp", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder to keep the converted models in")
    parser.add_argument("--prompt-tokens", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=psutil.cpu_count(logical=False))
    arguments, is_met = parser.parse_args(), True
    rows = [["Model", "Bits", "Ours", "Peer", "Peer's", "Ratio", "Range"]]
    for repo in arguments.repos:
        with scratch_folder() as scratch:
            (folder := (arguments.keep or scratch) / Path(repo).name).mkdir(
                parents=True, exist_ok=True
            )
            speeds = measure(repo, folder, arguments)
        medians = {name: statistics.median(each) for name, each in speeds.items()}
        for bits, peer, kinds, goal in MATCHES:
            kind = max(kinds, key=medians.__getitem__)
            ratios = [x / y for x, y in zip(speeds[f"{bits}"], speeds[kind], strict=True)]
            is_met &= (ratio := statistics.median(ratios)) >= goal
            figures = f"{medians[str(bits)]:.0f}", f"{peer} {kind}", f"{medians[kind]:.0f}"
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            rows.append([Path(repo).name, f"{bits}", *figures, f"{ratio:.2f}", spread])
    print(*markdown_table(rows), sep="\n")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
