#!/usr/bin/env bash
# Teaches mobile.sh's model lines, signs and Latin-1, and bundles it: recipes/lines.sh DATA RUNS START [OPTION ...]
#
# DATA holds the LMDBs of mobile.sh, lines/sroie and backgrounds, and a folder of fonts. START is mobile.sh's checkpoint,
# which release 0.1.0 bundled. It is sized for one large GPU. Run it again to resume.
set -euo pipefail
data=$1 runs=$2 start=$3
shift 3

mkdir -p "$runs"
if [[ ! -s $runs/words.txt ]]; then
  python -m pip install --quiet wordfreq
  python -m recipes.words > "$runs/words.txt"
fi
alphabet=$(python -c "
from edge.contract import PRINTABLE
print(PRINTABLE, ' €£¥°', *filter(str.isalpha, map(chr, range(0xC0, 0x100))), sep='')
")

sets=(--data "$data/textzoom/train2" "$data"/words/{iiit5k,svt,ic15,ic03}
  --caseless-data "$data/lines/sroie" --loose-data "$data/words/totaltext")

python -m edge.train "$start" --alphabet "$alphabet" "${sets[@]}" \
  --words "$runs/words.txt" --fonts "$data/fonts" --backgrounds "$data/backgrounds" --synthetic 0.8 \
  --image-weight 200 --batch 2048 --steps 4250 --lr 1.5e-3 --validate-every 2000 --compile --seed 2 \
  --output "$runs/lines.pth" "$@"

# The last checkpoint, whose rate has fully decayed: choosing the best on validation would mostly pick noise.
python -m recipes.bundle "$runs/lines.last.pth" "${sets[@]}" "$@"
