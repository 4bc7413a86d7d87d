"""From an index to a framework's ops and code."""
