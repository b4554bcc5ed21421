#!/usr/bin/env bash
# Trains the bundled model and its no-SR baseline, on Debian: recipes/mobile.sh DATA RUNS
#
# DATA holds the LMDBs textzoom/train2 and words/{iiit5k,svt,ic15,ic03,totaltext}. RUNS receives the checkpoints.
# It is sized for one large GPU. Run it again to resume.
set -euo pipefail
data=$1 runs=$2

fonts=(
  3270 adf-accanthis adf-baskervald adf-berenis adf-gillius adf-ikarius adf-irianis adf-libris adf-mekanus
  adf-oldania adf-romande adf-switzera adf-tribun adf-universalis adf-verana agave allerta anonymous-pro apropal
  arapey averia-gwf averia-sans-gwf averia-serif-gwf b612 bebas-neue beteckna blankenburg breip cabin cabinsketch
  cantarell cardo century-catalogue cherrybomb clear-sans cmu comfortaa comic-neue courier-prime croscore
  crosextra-caladea crosextra-carlito dancingscript dejavu dkg-handwriting dosis dotgothic16 dseg dustin ebgaramond
  eurofurence f500 fantasque-sans fanwood firacode freefont-ttf gemunu-libre glasstty gnutypewriter go
  goudybookletter hack havana humor-sans inconsolata inter jetbrains-mono junction jura karla kaushanscript lato
  ldco league-mono league-spartan leckerli-one lemonada levien-museum liberation lindenhill linuxlibertine lobster
  lobstertwo manrope millimetre monofur mononoki mplus nanum national-park ocr-a ocr-b oldstandard open-sans opendin
  osifont oxygen paratype play prociono quattrocento quicksand roadgeek roboto-slab roboto-unhinted routed-gothic
  rufscript sil-andika sil-charis sil-gentium-basic sora staypuft summersby texgyre tiresias tomsontalks tuffy
  ubuntu-title urw-base35 vollkorn yanone-kaffeesatz yrsa-rasa
)
apt-get install --yes --no-install-recommends "${fonts[@]/#/fonts-}"

mkdir -p "$runs"
python -m pip install wordfreq
python -c "
from wordfreq import top_n_list
print(*(word for word in top_n_list('en', 70000) if word.isascii() and word[0].isalpha()), sep='\n')
" > "$runs/words.txt"

train() {
  python -m edge.train --data "$data/textzoom/train2" "$data"/words/{iiit5k,svt,ic15,ic03} \
    --loose-data "$data/words/totaltext" --words "$runs/words.txt" --synthetic 0.85 \
    --batch 2048 --validate-every 1000 --compile "$@"
}

# The recognizer alone first, which costs half as much a sample; then both networks together.
train --preset mobile-no-sr --steps 2816 --lr 3e-3 --output "$runs/recognizer.pth"
second_stage=(--recognizer "$runs/recognizer.last.pth" --lr 2e-3 --seed 1)
train --preset mobile "${second_stage[@]}" --steps 2899 --image-weight 200 --output "$runs/mobile.pth"
# The baseline gets the same time as that stage, and so more steps.
train --preset mobile-no-sr "${second_stage[@]}" --steps 5460 --output "$runs/no-sr.pth"

python -c "import sys, torch, edge; edge.save(edge.load(sys.argv[1]), 'edge/assets/mobile.pth', torch.float16)" \
  "$runs/mobile.pth"
