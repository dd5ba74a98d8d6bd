"""Finding the latent Gaussian structure of a density, however it is spelt."""
