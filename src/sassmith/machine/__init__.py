"""The model of each target: its units, their latencies, and how a warp issues instructions."""
