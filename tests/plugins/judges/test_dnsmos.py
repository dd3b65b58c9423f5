import numpy as np
import pytest

from helpers import load_speech
from tse_bench import RATE
from tse_bench_plugins.judges.dnsmos import P808, P835

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seconds", [0.2, 3.3, 9.01, 18.5])
def test_dnsmos_matches_speechmos(seconds, monkeypatch):
    p808, p835 = P808(), P835()  # first, so that onnxruntime is imported with its telemetry off
    from speechmos import dnsmos

    audio = np.concatenate([load_speech(index, "mixture") for index in range(8, 20, 2)])[4000:][: round(seconds * RATE)]
    expected = dnsmos.run(audio, RATE)
    assert p808.judge([audio]) == pytest.approx([expected["p808_mos"]], abs=1e-3)
    if seconds < 10:
        assert list(p835.judge([audio])[0].values()) == pytest.approx(
            [expected[f"{aspect}_mos"] for aspect in ("sig", "bak", "ovrl")], abs=1e-3
        )
