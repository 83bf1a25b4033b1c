"""The `skysift` command of an installed wheel."""

import os
import sys
from pathlib import Path


def main() -> None:
    # `skysift report` starts python3, which must be the one that holds this package.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.execv(Path(__file__).parent / "bin" / "skysift", ["skysift", *sys.argv[1:]])


if __name__ == "__main__":
    main()
