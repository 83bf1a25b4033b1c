#!/usr/bin/env bash
# The whole job on a simulated sky: simulate, train, clean, score. Writes to ./demo, or to $1.
set -euo pipefail
simulation=$(dirname "$(readlink -f "$0")")/simulations/demo.toml
mkdir -p "${1:-demo}"
cd "${1:-demo}"

sed 's/^count = .*/count = 32/; s/^seed = .*/seed = 2/' "$simulation" >test.toml
skysift simulate "$simulation" -o train.h5
skysift simulate test.toml -o test.h5

rm -f model.h5.checkpoint
skysift train train.h5 -o model.h5 --minutes "${DEMO_MINUTES:-1}"
skysift clean test.h5 --model model.h5 -o cleaned.h5
skysift evaluate cleaned.h5 --truth test.h5
skysift report cleaned.h5 --truth test.h5 -o report.html --png maps.png
echo "See $PWD/report.html"
