#!/usr/bin/env bash
# Gets Eyewall as its users would, outside the checkout, and compares its answers with the oracle's.
# `./dev installs [WAY...]` runs this.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# answers_like_oracle TOPIC VIEW FILE COMMAND...
answers_like_oracle() {
    local topic=$1 view=$2 file=$3
    shift 3
    "$@" ingest "$topic" - <"$file"
    python3 "$root/tests/oracle.py" "$view" "$file" >expected
    test -s expected
    "$@" query "$view" --format jsonl | diff expected -
    "$@" recompute
    "$@" query "$view" --format jsonl --layer batch | diff expected -
    rm -rf eyewall-data
}

runs_main_job() { answers_like_oracle access pageviews "$root/tests/inputs/clean.log" "$@"; }

# The first block of that language on a page.
block() { awk -v fence="\`\`\`$1" '$0 == "```" && on { exit } on; index($0, fence) == 1 { on = 1 }' "$root/$2"; }

# Prints the URL of a new repository with the checkout's files, since Cargo cannot fetch from every kind of clone.
repository() {
    local dir
    dir=$(mktemp -d -p "$work")
    tar -C "$root" --exclude-vcs --exclude=./target --exclude=./eyewall-data -c . | tar -C "$dir" -x
    git -C "$dir" init -q
    git -C "$dir" add .
    git -C "$dir" -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm Snapshot
    echo "file://$dir"
}

# A new project with the guide's first topology, and the README's.
from_project() {
    cargo new -q --vcs none sales
    block toml docs/install.md | sed -e '1{/^\[dependencies\]$/d}' -e "s|REPOSITORY|$(repository)|" >>sales/Cargo.toml
    # The versions that are tested, whatever has been published since.
    cp "$root/Cargo.lock" sales/
    block rust docs/guide.md >sales/src/main.rs
    mkdir sales/src/bin
    block rust README.md >sales/src/bin/words.rs
    local -x CARGO_TARGET_DIR=$CARGO_TARGET_DIR/project
    # Each run's repository has another URL, so only the other crates' artifacts can be used again.
    [ ! -d "$CARGO_TARGET_DIR" ] || find "$CARGO_TARGET_DIR" -mindepth 1 -name '*eyewall*' -prune -exec rm -r {} +
    (cd sales && CARGO_PROFILE_DEV_DEBUG=false cargo build -q)
    local sales=$CARGO_TARGET_DIR/debug/sales
    printf '{"at":"2026-%s","shop":"north","cents":%d}\n' 03-01T10:00:00Z 250 03-31T23:00:00Z 70 04-01T00:00:00Z 9 |
        "$sales" ingest orders -
    "$sales" query daily north --from 2026-03-01 --to 2026-04-01 --fold --format jsonl | grep '"value":320}'
    rm -rf eyewall-data
    answers_like_oracle text wordcount "$root/README.md" "$CARGO_TARGET_DIR/debug/words"
}

from_git() {
    cargo install -q --locked --git "$(repository)" eyewall-topologies --bin eyewall --root "$work/git"
    runs_main_job git/bin/eyewall
}

from_crates() {
    local crate name patches=() unpublished=(--exclude=eyewall-{tests,fixture,golden,nexmark})
    cargo package -q --manifest-path "$root/Cargo.toml" --workspace "${unpublished[@]}" --locked --no-verify
    for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
        name=$(basename "${crate%-*}")
        mkdir "$name" && tar -xzf "$crate" -C "$name" --strip-components=1
        patches+=(--config "patch.crates-io.$name.path='$work/$name'")
    done
    cargo install -q --path eyewall-topologies --bin eyewall --root "$work/crates" "${patches[@]}"
    runs_main_job crates/bin/eyewall
}

# In a root that has Debian's base system and nothing else. Needs root and debootstrap.
from_archive() {
    local archive
    archive=$("$root/dev" dist)
    debootstrap --variant=minbase --include=libssl3 bookworm "$work/machine" >/dev/null
    tar -xzf "$archive" -C machine/usr/local --strip-components=1
    runs_main_job unshare --mount-proc --root "$work/machine" /usr/local/bin/eyewall
}

for way in "${@:-project}"; do
    case $way in
    project | git | crates | archive) "from_$way" ;;
    *) echo "the ways are project, git, crates and archive" >&2 && exit 2 ;;
    esac
    echo "installs: $way works"
done
