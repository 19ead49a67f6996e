"""Heuristics that look for proofs. Nothing here is trusted: the checker judges whatever they propose."""
