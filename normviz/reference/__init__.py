"""The definitions, in numpy and float64. They judge both backends and share no code with them."""
