"""The numba backend: threaded, vectorised loops."""
