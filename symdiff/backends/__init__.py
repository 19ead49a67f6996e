"""Printers, the SIMD type and the kernel cache."""
