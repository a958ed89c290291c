"""One module for each command, with `add_arguments(parser)` and `run(args)`; heavy imports wait for `run`."""
