import pytest

from instan.runs import progress


@pytest.mark.parametrize(("patience", "shown"), [(0, True), (1e9, False)])
def test_bars_appear_only_in_a_long_run(capsys, monkeypatch, patience, shown):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    with progress.progress_bars(True) as update:
        update("warm-up", [100, 100], 100)
        update("sampling", [30, 40], 1000)
    out, err = capsys.readouterr()
    assert ("chain 2, sampling" in err and "40/1000" in err) == shown and not out


def test_by_default_a_log_file_gets_no_bars(capsys):
    with progress.progress_bars(None) as update:
        assert update is None
