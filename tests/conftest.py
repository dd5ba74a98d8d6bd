import os
import shutil
import tempfile


def pytest_addoption(parser):
    parser.addoption("--update-goldens", action="store_true", help="rewrite the expected IR")
    parser.addoption("--target", choices=["avx2", "m1"], help="compile for this processor")


def pytest_configure(config):
    """Give the run a cache of its own, which its workers inherit, unless one is named."""
    if "INSTAN_CACHE" not in os.environ:
        folder = os.environ["INSTAN_CACHE"] = tempfile.mkdtemp(prefix="instan-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["MPLBACKEND"] = "agg"  # a desktop's would open windows
    if target := config.getoption("--target"):
        from support import targets

        getattr(targets, target)()
