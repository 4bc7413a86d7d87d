from stridecut.symbolic import substitute, transform, walk

__all__ = ["substitute", "transform", "walk"]
