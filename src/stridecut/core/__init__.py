"""Index, Selection and Layout: the three forms that every slice passes through."""
