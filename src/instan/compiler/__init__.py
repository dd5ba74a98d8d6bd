"""From a Stan program and its data to machine code. `program` is the driver."""
