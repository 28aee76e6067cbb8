"""The linear search against UCBVI and two PPOs. Run `python -m benchmarks.comparison --help`."""
