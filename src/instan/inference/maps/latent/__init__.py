"""The latent map, which standardises coordinates that are nearly Gaussian given the others.

docs/sampler.md has the equations. `graph` and `states` read the compiler's trace, `terms` turns it
into a sparse matrix, `ordering` plans its factor, and `layout` joins those, once for each run.
`factor`, its dense `panels` and `stage` run at every step. `fitting` stands quadratics in for the
other terms.
"""
