"""Working with other tools: CmdStanPy, CmdStan's files, xarray, ArviZ and IPython."""
