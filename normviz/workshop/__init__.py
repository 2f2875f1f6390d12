"""One computer serving a class: its address, its tallies and its fair shares. It draws nothing."""
