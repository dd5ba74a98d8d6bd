"""The kernel: NUTS, its integrator, and the trial of its first draws."""
