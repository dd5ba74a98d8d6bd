"""The `%%stan` cell magic, which `%load_ext instan` turns on."""

import sys
from typing import Any

from instan.errors import ProgramError


def load_ipython_extension(shell: Any) -> None:
    def stan(line: str, cell: str) -> None:
        """`%%stan name` checks the cell's Stan program, and makes it the `Model` called name."""
        from IPython.core.error import UsageError

        from instan.api.model import Model

        name = line.strip() or "model"
        if not name.isidentifier():
            raise UsageError(f"%%stan takes the name of a variable, not {name!r}.")
        # An earlier version of the model must not be fitted by mistake.
        if isinstance(shell.user_ns.get(name), Model):
            del shell.user_ns[name]
        try:
            # The blank line stands for the magic's, so that line numbers are the cell's.
            shell.user_ns[name] = Model(code=f"\n{cell}", model_name=name)
        except ProgramError as error:
            print(error, file=sys.stderr)
            raise UsageError(f"{name} was not made, since its program has faults.") from None

    shell.register_magic_function(stan, "cell")
