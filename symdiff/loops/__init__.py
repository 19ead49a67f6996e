"""The loop form of a kernel, and the passes that make it fast. Nothing here knows SymPy or a target machine."""
