import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

# Or a test of the kernels could pass merely because NumPy served.
os.environ["STRIDECUT_COMPILE"] = "always"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command in this process: `cli("explain", "[::2]").out`."""
    from stridecut.cli.main import run

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return invoke
