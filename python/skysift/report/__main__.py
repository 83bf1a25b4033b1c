"""What `skysift report` starts."""

import argparse
import sys

import skysift


def main() -> int:
    parser = argparse.ArgumentParser("skysift report")
    parser.add_argument("OUT")
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--truth")
    parser.add_argument("--png")
    parser.add_argument("--threads", type=int)
    parser.add_argument("-q", "--quiet", action="store_true")
    args = parser.parse_args()
    skysift.set_quiet(args.quiet)
    if args.threads:
        skysift.set_threads(args.threads)
    try:
        skysift.files.report(args.OUT, args.output, args.truth, args.png)
    except (skysift.InputError, OSError, RuntimeError, MemoryError, KeyboardInterrupt) as error:
        print(f"skysift: error: {str(error) or 'interrupted'}", file=sys.stderr)
        return 2 if isinstance(error, skysift.InputError) else 1
    if not args.quiet:
        print(f"wrote {args.output}", file=sys.stderr)
    return 0


sys.exit(main())
