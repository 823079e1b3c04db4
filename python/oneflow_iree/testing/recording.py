"""A file's cases, as a source for a corpus."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.checks.corpus.capture import Captured, depends_on
from oneflow_iree.checks.corpus.sources import capture_model
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR, Call, Mark
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.testing.checking import BadCaseError, capture
from oneflow_iree.testing.expected_failures import ListedFailures
from oneflow_iree.testing.gradient_truth import NoGradientError
from oneflow_iree.testing.gradients import cases_of, list_of
from oneflow_iree.testing.inputs import generator_for, with_values


@dataclass(frozen=True)
class CaseFile:
    file: Path
    test: str

    @property
    def folder(self) -> Path:
        return self.file.parent

    def declared(self) -> dict[str, tuple[Mark, ...]]:
        cases, listed = cases_of(self.file), ListedFailures(self.file)
        listed.check_names(cases)
        depends_on(listed.path)
        depends_on(self.file)
        depends_on(list_of(self.file))
        return {
            f"{self.test}{CASE_SEPARATOR}{name}": tuple(
                Mark(x.stage, x.reason, x.when)
                for x in (*listed.failures_of(name), case.xfail)
                if x
            )
            for name, case in cases.items()
        }

    def capture(self, name: str) -> Captured | str | None:
        case = cases_of(self.file)[name.removeprefix(self.test + CASE_SEPARATOR)]
        try:
            if case.is_model:
                args, kwargs = with_values((case.inputs, case.kwargs), generator_for(case.name))
                return capture_model(case.program, args, kwargs)
            graph, calls = capture(case)
        except NoGradientError:
            return None
        except BadCaseError as error:
            return str(error)
        except Error as error:
            return (
                "" if case.raises is not None and re.search(case.raises, str(error)) else str(error)
            )
        recorded = [Call.of(x.sizes, x.arrays, x.expected, x.state) for x in calls]
        return Captured(graph, recorded, case.tolerance, case.raises)

    def of_death(self, death: WorkerDiedError) -> str:
        return f"the process {death.with_last_words}\n{death.tail}"
