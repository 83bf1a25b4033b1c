#!/usr/bin/env bash
#SBATCH --job-name=skysift
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
#
# Trains a model for a sky, cleans that sky, and pushes simulations through the same weights.
#   sbatch examples/slurm.sh SKY.toml OUT_FOLDER SIMULATED_SKY.toml...
# Submit it from the checkout, after `./run true` has built it. If the job is cut short, submit it
# again: training resumes from its checkpoint, and simulations that are done are skipped.
set -euo pipefail
sky=$1
out=$2
shift 2
mkdir -p "$out"

skysift() {
  srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ./run skysift "$@" --threads "$SLURM_CPUS_PER_TASK"
}

# Each rank trains on a share of the patches, and their gradients are summed.
[ -e "$out/model.h5" ] || skysift train "$sky" -o "$out/model.h5" --steps 20000

# One sky is the work of one rank.
[ -e "$out/map.fits" ] ||
  skysift clean "$sky" --model "$out/model.h5" -o "$out/map.fits" --save-weights "$out/weights.h5"

# A list of skies is shared out among the ranks.
skysift clean "$@" --model "$out/model.h5" --weights "$out/weights.h5" -o "$out/simulations/"
