"""SIMD values for Numba: all that knows about LLVM or the processor."""
