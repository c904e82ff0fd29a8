"""Speed and calibration, beside the peers. Run `python -m benchmarks --help`."""
