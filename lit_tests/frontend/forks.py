# REQUIRES: oneflow
# RUN: %pytest %s
"""A child that is forked while another thread traces gets a whole process, or a clear error."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.frontend import forking

X = np.ones(3, np.float32)


def answer_of_a_child(seconds_of_tracing):
    model = ofi.compile(lambda x: x * 2, X)
    context, parent = multiprocessing.get_context("fork"), os.getpid()
    has_begun, may_end = threading.Event(), threading.Event()
    reader, writer = context.Pipe(duplex=False)

    def slow(x):
        if os.getpid() == parent:
            has_begun.set()
            may_end.wait(seconds_of_tracing)
        return x + 1

    def call():
        try:
            writer.send((model(X).tolist(), model(X[:2]).tolist()))
        except ofi.Error as error:
            writer.send(str(error))

    with ThreadPoolExecutor() as pool:
        tracing = pool.submit(to_program, slow, X)
        has_begun.wait()
        (child := context.Process(target=call)).start()
        may_end.set()
        try:
            assert [op.name for op in tracing.result().ops()] == ["scalar_add"]
            assert reader.poll(120), "the child hangs"
            return reader.recv()
        finally:
            child.kill()
            child.join()


def test_a_fork_waits_for_the_trace(monkeypatch):
    monkeypatch.setattr(forking, "PATIENCE_SECONDS", 120)
    assert answer_of_a_child(0.3) == ([2, 2, 2], [2, 2])


def test_a_child_of_a_fork_that_could_not_wait_says_so(monkeypatch):
    monkeypatch.setattr(forking, "PATIENCE_SECONDS", 0.01)
    assert "forked while another thread was tracing" in answer_of_a_child(120)
