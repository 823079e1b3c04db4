"""Gives a worker that comes free the job that has waited longest for it."""

from __future__ import annotations

from typing import Any

from distributed.stealing import WorkStealing


class InTurn(WorkStealing):
    """Dask queues each job at one worker, and moves it by its own balancing.

    That keeps no order, and passes over one key's workers while another's are crowded.
    """

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        super().transition(key, start, finish, *args, **kwargs)
        if start == "processing":  # Before that client can ask again, and go first.
            self.scheduler.loop.add_callback(self.balance)

    def balance(self) -> None:
        workers = self.scheduler.running
        claimed = {move["thief"] for move in self.in_flight.values()}
        idle = [worker for worker in workers if not worker.processing and worker not in claimed]
        waiting = (task for worker in workers for task in _waiting_at(worker))
        for task in sorted(waiting, key=lambda task: task.priority) if idle else ():
            fitting = (worker for worker in idle if _may_run(worker, task))
            if task not in self.in_flight and (thief := next(fitting, None)):
                self.move_task_request(task, task.processing_on, thief)
                idle.remove(thief)


def _waiting_at(worker: Any) -> list[Any]:
    """The scheduler hears late of what runs. A worker never gives that up, so a slip is safe."""
    tasks = sorted(worker.processing, key=lambda task: task.priority)
    return [x for x in tasks if x not in worker.executing] if worker.executing else tasks[1:]


def _may_run(worker: Any, task: Any) -> bool:
    is_allowed = not task.worker_restrictions or worker.address in task.worker_restrictions
    return is_allowed and all(x in worker.resources for x in task.resource_restrictions or ())
