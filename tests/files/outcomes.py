import os


def refused(outcome, message):
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert not [name for name in os.listdir() if name.startswith((".", "out"))]
