"""`oneflow-iree generate`: streams the text that a decoder makes of a prompt, or of speech."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, has_suffix, trimmed

if TYPE_CHECKING:
    from oneflow_iree.models.decoders.generator import Generation, Generator

_USUAL_TOKENS = 256


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        type=trimmed,
        metavar="MODEL",
        help="hf:REPO, a folder like one, or a bundle from -o",
    )
    add("audio", nargs="?", metavar="WAV", help="the speech for Whisper to transcribe")
    add("--prompt", metavar="TEXT", help="a user's message, or the text to go on with")
    add("--system", metavar="TEXT", help="a system message for the chat template")
    add("--raw", action="store_true", help="do not put the prompt into the chat template")
    add("--language", metavar="CODE", help="of the speech, such as de (default: detect it)")
    add("--task", help="for Whisper: transcribe, or translate into English")
    add(
        "--max-tokens",
        type=options.whole_number,
        metavar="N",
        help=f"the most new tokens (default: {_USUAL_TOKENS}, and for speech no limit)",
    )
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="sample at this temperature (default: greedy)",
    )
    add("--top-p", type=float, metavar="P", help="sample among the likeliest tokens that sum to P")
    add("--seed", type=options.whole_number, default=0, help="seeds the sampling (default: 0)")
    add(
        "--weight-bits",
        type=int,
        choices=(32, 16, 8),
        help="round the weights to float16 or int8, which is faster (default: 32)",
    )
    add(
        "--context",
        type=options.count,
        metavar="N",
        help="the tokens that the key-value cache holds (default: the model's, up to 2048)",
    )
    add("-o", "--output", type=options.output_file, metavar="BUNDLE", help="write a .ofi bundle")
    options.add_compiler_options(parser)
    options.add_disable_option(parser)
    options.add_threads_option(parser)
    parser.set_defaults(streams=True)


def execute(arguments: Namespace) -> Result:
    if arguments.prompt is None and arguments.audio is None and arguments.output is None:
        raise Error("give --prompt TEXT, a WAV file for Whisper, or -o to write a bundle")
    if arguments.output and not has_suffix(arguments.output, BUNDLE_SUFFIX):
        raise Error(f"a bundle's name must end in {BUNDLE_SUFFIX}, unlike '{arguments.output}'")
    generator = _open(arguments)
    generation = _generation(generator, arguments)  # First, since it may be refused.
    fields: dict[str, object] = {"model": arguments.model}
    if arguments.output:
        generator.save(arguments.output)
        fields["bundle"] = str(arguments.output)
    if generation is None:
        return Result(f"wrote {arguments.output}", fields)
    if not arguments.json:
        for piece in generation:
            arguments.stream(piece)
        arguments.stream("\n")
    fields |= {"text": generation.finish(), "tokens": generation.tokens}
    fields |= {"prompt_tokens": generation.prompt_tokens, "stop_reason": generation.stop_reason}
    if generation.stop_reason == "context":
        announce(f"note: the context of {generator.recipe.context} tokens is full")
    return Result("", fields)


def _open(arguments: Namespace) -> Generator:
    from oneflow_iree.models.decoders.generator import Generator

    shared = {name: getattr(arguments, name) for name in ("toolchain", "device", "threads")}
    if not has_suffix(arguments.model, BUNDLE_SUFFIX):
        return Generator.from_pretrained(
            _repository(arguments.model),
            weight_bits=arguments.weight_bits or 32,
            context=arguments.context,
            optimize=arguments.optimize,
            disable=arguments.disable,
            **shared,
        )
    given = {"--weight-bits": arguments.weight_bits, "--context": arguments.context}
    given |= {"--no-optimize": not arguments.optimize, "--disable": arguments.disable}
    for flag in filter(given.__getitem__, given):
        raise Error(f"a bundle is already compiled: give {flag} when you write it")
    return Generator.load(arguments.model, **shared)


def _repository(name: str) -> str:
    from oneflow_iree.models.resolve import is_transformer

    if not is_transformer(name):
        raise Error(
            f"'{name}' is not a model that generates: give hf:REPO, a folder with a config.json, "
            f"or a {BUNDLE_SUFFIX} bundle"
        )
    return name


def _generation(generator: Generator, arguments: Namespace) -> Generation | None:
    is_speech, prompt = generator.recipe.speech is not None, arguments.prompt
    for_text = {"--prompt": prompt, "--system": arguments.system, "--raw": arguments.raw or None}
    for_speech = {"WAV file": arguments.audio, "--language": arguments.language}
    for flag, value in (for_text if is_speech else for_speech | {"--task": arguments.task}).items():
        if value is not None:
            raise Error(
                f"this model takes {'a WAV file' if is_speech else '--prompt'}, and no {flag}"
            )
    shared = {x: getattr(arguments, x) for x in ("max_tokens", "temperature", "top_p", "seed")}
    if arguments.audio is not None:
        return generator.transcribe(
            arguments.audio, language=arguments.language, task=arguments.task, **shared
        )
    if prompt is None:
        return None
    if arguments.system is not None:
        if arguments.raw:
            raise Error("--system goes into the chat template, which --raw leaves out")
        prompt = [
            {"role": "system", "content": arguments.system},
            {"role": "user", "content": prompt},
        ]
    if arguments.max_tokens is None:
        shared["max_tokens"] = _USUAL_TOKENS
    return generator.generate(prompt, chat=not arguments.raw, **shared)
