#!/usr/bin/env bash
# One stage of teaching the bundled model lines, spaces and Latin-1: recipes/lines.sh DATA RUNS STAGE [OPTION ...]
#
# DATA holds the LMDBs of mobile.sh, lines/sroie and backgrounds, and a folder of fonts. STAGE runs from
# 1 to 4. Each continues the bundled model and then replaces it, in under two hours of one core. Run it again to resume.
set -euo pipefail
data=$1 runs=$2 stage=$3
shift 3
rates=([1]=6e-4 4e-4 3e-4 2e-4)
# glibc would hand each large tensor back to the kernel, and spend a tenth of the time faulting it in again.
export GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296:glibc.malloc.hugetlb=1

mkdir -p "$runs"
python -m pip install --quiet wordfreq
python -m recipes.words > "$runs/words.txt"
alphabet=$(python -c "
from edge.contract import PRINTABLE
print(PRINTABLE, ' €£¥°', *filter(str.isalpha, map(chr, range(0xC0, 0x100))), sep='')
")

python -m edge.train --alphabet "$alphabet" --data "$data/textzoom/train2" "$data"/words/{iiit5k,svt,ic15,ic03} \
  --caseless-data "$data/lines/sroie" --loose-data "$data/words/totaltext" \
  --words "$runs/words.txt" --fonts "$data/fonts" --backgrounds "$data/backgrounds" --synthetic 0.75 \
  --freeze-sr --batch 96 --steps 7000 --lr "${rates[stage]}" --validate-every 500 --seed "$stage" \
  --output "$runs/stage-$stage.pth" "$@"

# The last checkpoint, whose rate has fully decayed: choosing the best on validation would mostly pick noise.
python -c "import sys, torch, edge; edge.save(edge.load(sys.argv[1]), 'edge/assets/mobile.pth', torch.float16)" \
  "$runs/stage-$stage.last.pth"
