import ctypes
import os
import subprocess
import sys
import tempfile
import time

from oneflow_iree.support.errors import InputError
from oneflow_iree.support.worker import announce, send


def same(value):
    return value


def refuse():
    raise InputError("no")


def crash():
    print("earlier")
    send("kept")
    announce("run", "second case")
    print("F0101 Check failed: size > 0\nstack")
    os.abort()


def crash_behind_a_fork():
    if os.fork() == 0:
        time.sleep(600)
    os.abort()


def hang():
    """In native code that holds the interpreter's lock, and with a child."""
    child = subprocess.Popen(["sleep", "600"])
    send((os.getpid(), child.pid, tempfile.gettempdir()))
    announce("spin")
    ctypes.PyDLL(None).sleep(600)


def packages():
    return {name.partition(".")[0] for name in sys.modules}


def greet(names):
    """Dies on "bad", and on "shy" unless it is alone, without saying on which."""
    announce("together")
    if "shy" in names and len(names) > 1:
        os.abort()
    for name in names:
        announce("greet", name)
        if name == "bad":
            os.abort()
        send((name, f"hello {name}"))
