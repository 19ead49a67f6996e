import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "benchmarks" / "gpu.py"


@pytest.mark.gpu
def test_the_peers_sample_the_same_law_on_the_card(gpu):
    pytest.importorskip("diffrax")
    result = subprocess.run([sys.executable, SCRIPT, "--quick"], capture_output=True, text=True)
    if "JAX sees no GPU" in result.stderr:
        pytest.skip("needs JAX for CUDA")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The fastest peer over symdiff" in result.stdout
