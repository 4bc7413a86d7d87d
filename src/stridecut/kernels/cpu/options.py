"""The sizes and options that the generated entry and its callers agree on."""

TINY_BYTES = 1024
"""Below this, NumPy is done before a kernel could be found."""
SHARED_BYTES = 160 * 1024
"""The bytes read and written that repay one more thread."""
MAX_PAIRS = 128
"""The most copies in one job, which keeps its arguments on the stack."""

CHECKED, STREAMING, MATES, _FRESH, UNIT_SHIFT = 1, 2, 4, 8, 8
"""`CHECKED` promises plain arrays of the right dtypes, which do not overlap."""
FRESH = CHECKED | _FRESH
"""The destination was just allocated, so the system has brought it into the cache."""
