"""Shapes, layouts, windows and storage: what an op tells a backend."""
