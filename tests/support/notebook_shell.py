"""Run the code cells on standard input as a notebook would, and print what each shows, as JSON.

It needs a process of its own, since it takes over matplotlib's back end.
"""

import json
import sys

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

shown = []


def keep(data):
    shown[-1].append("figure" if "image/png" in data else data["text/plain"])


class Results(DisplayHook):
    def write_output_prompt(self):
        pass

    def write_format_data(self, format_dict, md_dict=None):
        keep(format_dict)


class Displays(DisplayPublisher):
    def publish(self, data, *_, **__):
        keep(data)


class Shell(InteractiveShell):
    def enable_gui(self, gui=None):
        pass

    def _showtraceback(self, etype, evalue, stb):
        shown[-1].append({"error": "\n".join(stb)})


if __name__ == "__main__":
    shell = Shell.instance(displayhook_class=Results, display_pub_class=Displays, ipython_dir=".")
    shell.enable_matplotlib("inline")
    for cell in json.load(sys.stdin):
        shown.append([])
        shell.run_cell(cell, store_history=True)
    print(f"\n{json.dumps(shown)}")
