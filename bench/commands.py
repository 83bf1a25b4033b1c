"""Every command on small and large patch sets, and how they scale."""

import sys
from argparse import Namespace

from measure import patches, timed


def commands(args: Namespace) -> None:
    """Each command on 16 and 160 patches of 256 x 256, by thread count and interface."""
    model, output = args.folder / "model.h5", args.folder / "output.h5"
    print(f"--help: {timed('skysift', '--help')}")
    print(
        f"ilc of one small patch: {timed('skysift', 'ilc', patches(args.folder, 1, 64), '-o', output)}"
    )
    for count in (16, 160):
        maps = patches(args.folder, count, 256)
        work = {
            "simulate": (maps.with_suffix(".simulation.toml"), "-o", output),
            "train": (maps, "--steps", count, "-o", model),
            "ilc": (maps, "-o", output),
            "clean": (maps, "--model", model, "-o", output),
            "evaluate": (output, "--truth", maps),
        }
        for name, words in work.items():
            one, two = (timed("skysift", name, *words, "--threads", n) for n in (1, 2))
            print(
                f"{name}, {count} patches: {two}; {one.seconds / two.seconds:.2f} times one thread"
            )
    python = f"import skysift.files; skysift.files.ilc({str(maps)!r}, {str(output)!r})"
    print(
        f"ilc, {count} patches, from Python with its imports: {timed(sys.executable, '-c', python)}"
    )


def ranks(args: Namespace) -> None:
    """Two single-threaded MPI ranks against one, cleaning 640 patches of 256 x 256."""
    maps, model = patches(args.folder, 640, 256), args.folder / "model.h5"
    timed("skysift", "train", maps, "--steps", 10, "-o", model)
    words = ("skysift", "clean", maps, "--model", model, "-o", args.folder / "output.h5")
    launch = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n")
    one, two = (timed(*launch, n, *words, "--threads", 1).seconds for n in (1, 2))
    print(f"{one:.1f} s and {two:.1f} s: {one / two / 2:.0%} of twice one rank's speed")
