"""Who may ask the explorer's server for what."""

import asyncio
import http.client
import re
import subprocess
import sys
import urllib.parse

import psutil
import pytest
from bokeh.util.token import generate_jwt_token, generate_session_id
from tornado.websocket import websocket_connect

import instan

SOCKET = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
SOCKET["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="


def get(url, **headers):
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request("GET", parts.path, headers=headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


@pytest.fixture
def explorer(explore, factory):
    return explore(factory.sample(seed=1))


@pytest.mark.parametrize("path", ["", "static/js/bokeh.min.js", "fit-1.instan", "metadata", "ws"])
def test_every_address_needs_the_token_and_our_origin(explorer, path):
    root, token, _ = explorer.url.rsplit("/", 2)
    own = SOCKET if path == "ws" else {}
    if not own:
        assert (
            get(explorer.url + path).status == get(explorer.url + path, Origin=root).status == 200
        )
    for start in ("", token[:-1] + "/", token + "x/"):
        assert get(f"{root}/{start}{path}", **own).status == 403
    for other in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert get(explorer.url + path, **own, **other).status == 403


@pytest.mark.skipif(sys.platform == "win32", reason="Wine lists no process's sockets")
def test_it_listens_on_loopback_until_it_is_closed(explorer):
    def listening():
        sockets = psutil.Process().net_connections()
        port = urllib.parse.urlsplit(explorer.url).port
        return [x.laddr.ip for x in sockets if x.status == "LISTEN" and x.laddr.port == port]

    assert listening() == ["127.0.0.1"]
    with pytest.raises(instan.InstanError, match="Cannot use port"):
        instan.explore(explorer.fits, port=urllib.parse.urlsplit(explorer.url).port)
    explorer.close()
    assert listening() == []


def test_closing_it_hangs_up_on_an_open_page_and_logs_nothing(explorer, caplog):
    async def visit():
        protocols = ["bokeh", generate_jwt_token(generate_session_id())]
        page = await websocket_connect(f"ws{explorer.url[4:]}ws", subprotocols=protocols)
        await page.read_message()
        url = urllib.parse.urlsplit(explorer.url)
        idle = [http.client.HTTPConnection(url.netloc) for _ in range(6)]  # as a browser keeps
        for each in idle:
            each.request("GET", url.path + "metadata")
            each.getresponse().read()
        explorer.close()
        for each in idle:
            each.close()
        while await page.read_message() is not None:
            pass

    asyncio.run(asyncio.wait_for(visit(), 20))
    assert caplog.messages == []


def test_the_browser_is_started_with_an_address_that_works_once(explorer, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    explorer.open()
    assert explorer.url not in opened[0]
    assert get(opened[0]).getheader("Location") == explorer.url
    assert get(opened[0]).status == 403


def test_a_downloaded_fit_loads(explorer, tmp_path):
    (tmp_path / "fit.instan").write_bytes(get(explorer.url + "fit-1.instan").content)
    assert (instan.load(tmp_path / "fit.instan")["mu"] == explorer.fits["fit"]["mu"]).all()
    assert get(explorer.url + "fit-2.instan").status == 404


def test_a_notebook_gets_a_frame(explorer):
    assert f'<iframe src="{explorer.url}"' in explorer._repr_html_()


def test_the_command_serves_a_saved_fit(factory, tmp_path):
    factory.sample(seed=1).save(path := tmp_path / "factory.instan")
    command = [sys.executable, "-m", "instan", "explore", path, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = get(re.search(r"http\S+", process.stdout.readline())[0])
        finally:
            process.kill()
    assert page.status == 200 and "default-src 'self'" in page.getheader("Content-Security-Policy")
