"""The samplers that courses teach before NUTS, on the same compiled density."""
