# With two real ranks, reading a weight would wait for the other one. The refusal comes first.
# REQUIRES: oneflow, slow
# RUN: %python %s | FileCheck %s
import os
import socket
import subprocess
import sys


def start_ranks():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__], env=os.environ | group | {"RANK": x, "LOCAL_RANK": x}
        )
        for x in "01"
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def compile_on_this_rank():
    import oneflow as flow

    import oneflow_iree as ofi

    both = {"placement": flow.placement("cpu", [0, 1]), "sbp": flow.sbp.broadcast}
    net, x = flow.nn.Linear(2, 2).to_global(**both), flow.ones(2, 2, **both)
    attempts = {
        "input": (flow.relu, x),
        "module": (net, flow.ones(2, 2)),
        "closure": (lambda y: net(x), flow.ones(2, 2)),
    }
    for name, arguments in attempts.items() if flow.env.get_rank() == 0 else ():
        try:
            ofi.compile(*arguments)
        except ofi.Error as error:
            print(f"{name}: {error}", flush=True)
    flow.comm.barrier()


# CHECK: input: {{.*}}ranks [0, 1], but a compiled model runs on one rank
# CHECK: module: {{.*}}ranks [0, 1], but a compiled model runs on one rank
# CHECK: closure: {{.*}}ranks [0, 1], but a compiled model runs on one rank
compile_on_this_rank() if "RANK" in os.environ else start_ranks()
