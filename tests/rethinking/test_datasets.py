import functools
import http.server
import threading

import numpy as np
import pandas as pd
import pooch
import pytest
import rdata
from support.shared import shared

from instan import DataError
from instan.rethinking import data, datasets


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Stand in for the data sets' hosts with a folder served on loopback, and list the requests."""
    asked, servers = [], []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    def start(folder):
        handler = functools.partial(Handler, directory=folder)
        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        base = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(datasets, "SOURCES", {k: f"{base}/{k}/" for k in datasets.SOURCES})
        return asked

    monkeypatch.setenv("INSTAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("INSTAN_DATA", raising=False)
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_data_set_is_downloaded_once(serve):
    asked = serve(shared("data"))
    assert data("tulips").shape == data("tulips").shape == (27, 4)
    assert data("drowning").shape == (40, 2)
    assert asked == ["/rethinking/tulips.csv", "/bsda/drowning.rda"]


def test_a_download_with_another_hash_is_not_kept(serve, tmp_path):
    (tmp_path / "rethinking").mkdir()
    (tmp_path / "rethinking" / "tulips.csv").write_text("a;b\n1;2\n")
    serve(tmp_path)
    with pytest.raises(DataError, match="its hash differs"):
        data("tulips")
    assert not list((tmp_path / "cache" / "data").iterdir())


def test_without_the_host_it_says_what_to_put_where(serve, tmp_path):
    serve(tmp_path)
    with pytest.raises(DataError, match=r"Download http.*/tulips.csv and put it in") as caught:
        data("tulips")
    assert str(folder := tmp_path / "cache" / "data") in str(caught.value)
    (folder / "tulips.csv").write_bytes(shared("data", "rethinking", "tulips.csv").read_bytes())
    assert len(data("tulips")) == 27


def test_a_local_folder_comes_first_and_is_checked(serve, tmp_path, monkeypatch):
    asked = serve(tmp_path)
    monkeypatch.setenv("INSTAN_DATA", str(shared("data", "rethinking")))
    assert len(data("milk")) == 29
    monkeypatch.setenv("INSTAN_DATA", str(tmp_path))
    (tmp_path / "milk.csv").write_text("a;b\n1;2\n")
    with pytest.raises(DataError, match="is not the published milk.csv"):
        data("milk")
    assert not asked


def test_every_data_set_reads_as_r_has_it(serve, tmp_path, local_data):
    asked = serve(tmp_path)
    at_hand = {path.stem for path in shared("data").glob("*/*")} | {"kl_dyads"}
    tables = {name: data(name) for name in data() if name in at_hand}
    assert not asked
    assert [len(tables[name]) for name in ("Howell1", "Trolley", "kl_dyads")] == [544, 9930, 300]
    assert tables["rugged"].rgdppc_2000.count() == 170
    assert tables["milk"]["neocortex.perc"].count() == 17
    assert tables["WaffleDivorce"]["Divorce.SE"][0] == 0.79
    assert list(tables["UCBadmit"].iloc[0]) == ["A", "male", 512, 313, 825]
    assert tables["islandsDistMatrix"].loc["Tikopia", "Malekula"] == 0.475
    assert len(tables["KosterLeckie"]["kl_households"]) == 25
    assert np.log(tables["factory"].to_numpy())[0, 0] == pytest.approx(np.log(83))
    assert {"Dinosaurs", "Monks", "AustinCats", "algae", "windshieldy1"} <= {*data()}


def test_data_sets_that_are_no_plain_table(tmp_path, monkeypatch):
    (tmp_path / "births.R").write_text("first <- c(1, 0)\nsecond <- c(0, 0)")
    (tmp_path / "bands.csv").write_text("land;joy\nFinland;7.821\n")
    rdata.write_rda(tmp_path / "hardness.rda", {"hardness": np.array([13.4, 14.9])})
    rdata.write_rda(tmp_path / "program.rda", {"program": "model {}"})
    rdata.write_rda(
        tmp_path / "gaps.rda", {"gaps": pd.DataFrame({"n": pd.array([1, None], "Int32")})}
    )
    files = {x.stem: ("own", x.name, pooch.file_hash(str(x))) for x in tmp_path.iterdir()}
    monkeypatch.setattr(datasets, "registry", lambda: files)
    monkeypatch.setenv("INSTAN_DATA", str(tmp_path))
    assert {name: list(x) for name, x in data("births").items()} == {
        "first": [1, 0],
        "second": [0, 0],
    }
    assert data("bands").joy[0] == 7.821 and data("program") == "model {}"
    assert data("hardness").to_dict() == {0: 13.4, 1: 14.9}
    np.testing.assert_array_equal(np.log(data("gaps").to_numpy()), [[0], [np.nan]])


def test_an_unknown_name_gets_a_hint():
    with pytest.raises(DataError, match="Did you mean Howell1"):
        data("howell")
