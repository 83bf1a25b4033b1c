import subprocess
from pathlib import Path

import pytest
from skies import Lab

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def skysift():
    """Runs the command, checks its exit status, and returns the finished process."""

    def run(*args, status=0, **options):
        done = subprocess.run(
            ["skysift", *map(str, args)], capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.is_dir():
        pytest.skip(f"needs ../shared/{name}, which is not here")
    return path


@pytest.fixture(scope="session")
def data():
    return shared("data")


@pytest.fixture(scope="session")
def refsky():
    return shared("refsky")


@pytest.fixture
def lab(skysift, tmp_path):
    return Lab(skysift, tmp_path)
