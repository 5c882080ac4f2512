"""What the end-to-end tests and benchmarks run Tandem with."""
