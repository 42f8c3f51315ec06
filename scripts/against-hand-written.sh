#!/usr/bin/env bash
# Compares persistbench with the same job done by hand, on one server in one run. Prints ratios.
#
# Usage: against-hand-written.sh FOLDER URL
# FOLDER holds load.sql (psql variables: offers, reservations), which builds the default scenario's three
# layouts, and a pgbench script find_unfulfilled.<layout>.sql for each. URL is a scratch server.
# Needs psql, pgbench and jq. Run it on an otherwise idle machine.
set -euo pipefail

folder=${1:?the folder of hand-written SQL}
export PERSISTBENCH_DATABASE_URL=${2:?the URL of a scratch server}
url=$PERSISTBENCH_DATABASE_URL
binary=${PERSISTBENCH:-target/release/persistbench}
repeats=${REPEATS:-3}
scratch=$(mktemp -d)
schema=persistbench_speed_$$
sql() { psql -qX -v ON_ERROR_STOP=1 -c 'SET client_min_messages = warning' "$@" "$url"; }
trap 'sql -c "DROP SCHEMA IF EXISTS $schema CASCADE"; rm -r "$scratch"' EXIT

seconds() { local TIMEFORMAT=%R; { time "$@" >/dev/null; } 2>&1; }
median() { sort -g "$1" | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'; }
row() { awk -v name="$1" -v hand="$(median "$scratch/$2.hand")" -v ours="$(median "$scratch/$2.ours")" \
  'BEGIN { printf "| %s | %.1f | %.1f | %.2f |\n", name, hand, ours, ours / hand }'; }

for _ in $(seq "$repeats"); do
  sql -c CHECKPOINT
  seconds sql -v offers=15000 -v reservations=35000 -f "$folder/load.sql" >>"$scratch/load.hand"
  sql -c CHECKPOINT
  seconds "$binary" load deadlines --schema "$schema" >>"$scratch/load.ours"
  sql -c "DROP SCHEMA $schema CASCADE" -c CHECKPOINT

  "$binary" bench deadlines --only find_unfulfilled --out "$scratch" >/dev/null
  for layout in document private-fields plain; do
    jq --arg layout "$layout" '.results[] | select(.layout == $layout and (.tuned | not)) | .wait_p50_us / 1000' \
      "$scratch/run.json" >>"$scratch/$layout.ours"
    PGOPTIONS='-c jit=off -c max_parallel_workers_per_gather=0' \
      pgbench -n -M prepared -t 11 -l --log-prefix "$scratch/log" -f "$folder/find_unfulfilled.$layout.sql" "$url" >/dev/null
    awk '{ print $3 / 1000 }' "$scratch"/log.* >"$scratch/samples" && rm "$scratch"/log.*
    median "$scratch/samples" >>"$scratch/$layout.hand"
  done
done

echo "| Work (median of $repeats) | By hand | persistbench | Ratio |"
echo '|---|--:|--:|--:|'
row 'Load three layouts, s' load
for layout in document private-fields plain; do row "Wait for find_unfulfilled on \`$layout\`, ms" "$layout"; done
