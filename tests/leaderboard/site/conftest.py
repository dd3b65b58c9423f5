"""A browser and a few sites for all the tests of the pages."""

import functools
import http.server
import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright

from helpers import DEMO, NOISY_EXPORT, make_extractor, make_plugin
from tse_bench import Bench
from tse_bench_leaderboard.site import write_listening_page, write_site


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context()


@pytest.fixture
def visit(browser):
    """Opens a page of a site, which is a directory or a URL. Any error, dialog or request to elsewhere fails."""
    page, errors, roots = browser.new_page(), [], []
    page.on("request", lambda request: request.url.startswith((*roots, "blob:")) or errors.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))

    def open_page(site, name, width=1280):
        roots.append(site if isinstance(site, str) else site.absolute().as_uri())
        page.set_viewport_size({"width": width, "height": 640})
        page.goto(f"{roots[-1]}/{name}")
        return page

    yield open_page
    page.close()
    assert not errors


@pytest.fixture(scope="session")
def noisy_bench(tmp_path_factory):
    """Nine real systems in noise, with 15 metrics and no audio."""
    bench = Bench(tmp_path_factory.mktemp("noisy"))
    bench.import_runs(NOISY_EXPORT)
    return bench


@pytest.fixture(scope="session")
def noisy_site(noisy_bench, tmp_path_factory):
    return write_site(noisy_bench, tmp_path_factory.mktemp("site"), repository="https://example.org/bench").parent


@pytest.fixture(scope="session")
def filtered_site(noisy_bench, tmp_path_factory):
    return write_site(noisy_bench, tmp_path_factory.mktemp("site"), where={"snr": "-5"}, metrics=["si-sdr"]).parent


@pytest.fixture(scope="session")
def scripted_site(scripted_workspace, tmp_path_factory):
    """It has audio, a second recogniser, and a system whose name is hard to write."""
    return write_site(Bench(scripted_workspace), tmp_path_factory.mktemp("site")).parent


@pytest.fixture(scope="session")
def demo_bench(tmp_path_factory):
    """Two trials of the demo suite, whose clips are long enough to seek in."""
    parts = make_plugin(extractors={"unchanged": make_extractor(lambda mixture, _: mixture)})
    bench = Bench(tmp_path_factory.mktemp("chosen"), plugins=[parts], progress=False)
    bench.run("unchanged", limit=2, metrics=["si-sdr"])
    return bench


@pytest.fixture(scope="session")
def listening_page(demo_bench, tmp_path_factory):
    """The page of `tse-bench listen` for those trials, the second one first."""
    runs, trials = demo_bench.results.select_board_runs(), [DEMO[1].id, DEMO[0].id]
    return write_listening_page(
        demo_bench, runs, trials, tmp_path_factory.mktemp("listen"), about="Picked <by> a test."
    )


@pytest.fixture
def serve():
    """Serves a directory as `python -m http.server` does, and returns its URL."""
    servers = []

    def start_server(directory):
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.05], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()
