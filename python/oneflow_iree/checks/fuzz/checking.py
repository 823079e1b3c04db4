"""Takes programs from their numbers to their outcomes, however often the worker dies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from oneflow_iree.checks.fuzz.messages import Check, JointFailure, Outcome, Write, only_together
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.fuzz.supervisor import Supervisor, WorkerDiedError
from oneflow_iree.checks.reduce.failure import Failure, failure_of

_PROGRAMS_IN_A_MODULE = 25
_WHO = {"capture": "capture", "run": "the runtime"}


def write_script(supervisor: Supervisor, seed: int, number: int) -> Script | Outcome:
    """An outcome if eager does not survive one of the steps."""
    try:
        (script,) = supervisor.run(Write(seed, number))
    except WorkerDiedError as death:
        return _outcome_of(death, Script(seed, number, ""))
    assert isinstance(script, Script)
    return script


def check_numbers(
    supervisor: Supervisor, seed: int, numbers: Sequence[int]
) -> Iterator[Outcome | JointFailure]:
    written = [write_script(supervisor, seed, number) for number in numbers]
    yield from (x for x in written if isinstance(x, Outcome))
    for optimize in (True, False):
        scripts = [x for x in written if isinstance(x, Script) and x.optimize == optimize]
        modules = -(-len(scripts) // _PROGRAMS_IN_A_MODULE)
        for index in range(modules):
            yield from check_scripts(supervisor, scripts[index::modules])


def check_scripts(
    supervisor: Supervisor, scripts: Sequence[Script]
) -> Iterator[Outcome | JointFailure]:
    pending = {script.number: script for script in scripts}
    while pending:
        try:
            for answer in supervisor.run(Check(tuple(pending.values()))):
                assert isinstance(answer, Outcome | JointFailure)
                if isinstance(answer, Outcome):
                    del pending[answer.script.number]
                yield answer
        except WorkerDiedError as death:
            if death.step.number in pending or len(pending) == 1:
                number = death.step.number if death.step.number in pending else min(pending)
                yield _outcome_of(death, pending.pop(number))
            else:
                yield from _each_alone(supervisor, tuple(pending.values()), death)
                return


def _each_alone(
    supervisor: Supervisor, scripts: tuple[Script, ...], death: WorkerDiedError
) -> Iterator[Outcome | JointFailure]:
    """Find the program at fault, after a whole module has ended the worker."""
    is_explained = False
    for script in scripts:
        for answer in check_scripts(supervisor, [script]):
            is_explained |= answer.failure is not None
            yield answer
    if not is_explained:
        yield JointFailure(scripts, only_together(failure_of_death(death)))


def _outcome_of(death: WorkerDiedError, script: Script) -> Outcome:
    step = death.step
    if step.stage == "eager":
        return Outcome(script, "discarded", f"eager {death} (in {step.detail})")
    return Outcome(script, "failed", failure=failure_of_death(death))


def failure_of_death(death: WorkerDiedError) -> Failure:
    message = f"{_WHO.get(death.step.stage, 'oneflow-iree')} {death}"
    return failure_of("time-out" if death.is_hang else "crash", message)
