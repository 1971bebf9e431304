from tests.doubles.gpu_machine import machine  # noqa: F401
