"""Working with other tools: CmdStan's files, xarray, ArviZ and IPython."""
