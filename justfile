# List the recipes
default:
    @just --list

# Measure a scenario (default: deadlines) and write its report to reports/
bench *args:
    cargo run --release -- bench {{ args }}

# The small scenarios that reproduce published effects
bench-effects:
    for name in toast-cliff one-key-change blind-estimate; do cargo run --release -- bench $name --untuned; done

# Every test that needs neither Docker nor a download
test:
    cargo test --workspace

# The tests of --docker, on a stand-in image built from Debian's packages
test-docker:
    scripts/docker-stand-in.sh
    cargo test --workspace --test docker

# The tests of downloading PostgreSQL 13 and 18
test-download:
    cargo test --workspace --test download

# Formatting and clippy
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy --workspace --test docker --test download -- -D warnings

# find_unfulfilled on each layout, and the hot paths: generate, encode, decode
criterion:
    cargo bench --workspace --bench hot_paths

# How often a layout beats an identical copy of itself
identical-copy:
    cargo bench --workspace --bench identical_copy

# Load and query times against a folder of hand-written SQL, on a scratch server
against-hand-written folder url:
    cargo build --release
    scripts/against-hand-written.sh {{ quote(folder) }} {{ quote(url) }}
