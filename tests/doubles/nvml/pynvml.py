"""NVML for a machine whose cards $TEST_GPUS describes: a JSON list of [name, GiB, free GiB, major, minor]."""

import json
import os
from types import SimpleNamespace


class NVMLError(Exception):
    pass


def _cards():
    return json.loads(os.environ["TEST_GPUS"])


def nvmlInit():
    if not _cards():
        raise NVMLError("no driver")


def nvmlShutdown():
    pass


def nvmlDeviceGetCount():
    return len(_cards())


def nvmlDeviceGetHandleByIndex(index):
    if index >= len(_cards()):
        raise NVMLError("no such card")
    return _cards()[index]


def nvmlDeviceGetName(card):
    return card[0]


def nvmlDeviceGetMemoryInfo(card):
    return SimpleNamespace(total=int(card[1] * 2**30), free=int(card[2] * 2**30))


def nvmlDeviceGetCudaComputeCapability(card):
    return tuple(card[3:])


def _driver():
    """$TEST_DRIVER is the driver's version and, after a space, the CUDA version that it runs."""
    return os.environ.get("TEST_DRIVER", "580.65.06 13000").split()


def nvmlSystemGetDriverVersion():
    return _driver()[0]


def nvmlSystemGetCudaDriverVersion():
    return int(_driver()[1])
