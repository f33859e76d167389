#!/bin/sh
# Installs claude-mem-hooks in an environment of its own, or upgrades it.
#
#   ./install.sh [--project DIR | --user | --no-hooks] [--distiller NAME] [--no-semantic]
#
# docs/install.md explains the options.
set -eu

source_folder=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
data="${XDG_DATA_HOME:-$HOME/.local/share}/claude-mem-hooks"
venv="$data/venv"
lock="$data/install.lock"
links="$HOME/.local/bin"

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 1
}

# Whether $1 is Python 3.11 or later, and has the module $2.
is_fit() {
    "$1" -I -c "import sys, $2; sys.exit(sys.version_info < (3, 11))" 2>/dev/null
}

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11 python; do
        is_fit "$name" "$1" && echo "$name" && return
    done
}

install_with_uv() {
    is_fit "$venv/bin/python" sys ||
        uv venv --quiet --clear --python "$(find_python sys || echo '>=3.11')" "$venv" ||
        fail "uv found no Python 3.11 or later, and could not fetch one."
    uv pip install --quiet --compile-bytecode --python "$venv/bin/python" \
        --reinstall-package claude-mem-hooks .
}

install_with_pip() {
    if ! is_fit "$venv/bin/python" pip; then
        find_python sys >/dev/null || fail "Python 3.11 or later is needed, or uv. Neither is on PATH."
        python=$(find_python ensurepip) ||
            fail "Python's venv module is missing. On Debian or Ubuntu: apt install python3-venv"
        "$python" -I -m venv --clear "$venv" || fail "$python could not create $venv."
    fi
    "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --use-pep517 .
}

# Several sessions with the plugin may start at once. macOS has no flock command.
take_lock() {
    until ln -s $$ "$lock" 2>/dev/null; do
        # After a crash, the holder's process id may belong to another program by now.
        if kill -0 "$(readlink "$lock")" 2>/dev/null && [ -n "$(find "$lock" -mmin -30)" ]; then
            sleep 1
        else
            rm -f "$lock"
            ln -s $$ "$lock" && break
            [ -L "$lock" ] || fail "$lock could not be made."
        fi
    done
    trap 'rm -f "$lock"' EXIT
}

link_command() {
    if [ -e "$links/$1" ] && ! readlink "$links/$1" | grep -q claude-mem-hooks/; then
        printf '%s\n' "$links/$1 is another program and was left alone; ours is $venv/bin/$1"
    else
        ln -sf "$venv/bin/$1" "$links/$1"
    fi
}

has_target=''
for option in "$@"; do
    case $option in
        -h | --help) sed -n '2,6s/^# \{0,1\}//p' "$0" && exit ;;
        --project | --project=* | --user | --no-hooks) has_target=yes ;;
    esac
done
# In the download itself, "this project" would be the download. An upgrade adds no hooks.
if [ -z "$has_target" ] && [ "$(pwd -P)" = "$source_folder" ]; then
    if [ -e "$data/bin/hook" ]; then set -- "$@" --no-hooks; else set -- "$@" --user; fi
fi

[ -f "$source_folder/pyproject.toml" ] || fail "run it from a clone of the repository."
mkdir -p "$data" "$links"
take_lock
printf 'Installing into %s\n' "$venv"
(
    cd "$source_folder" # so that a project's uv.toml or .python-version has no say
    if command -v uv >/dev/null; then install_with_uv; else install_with_pip; fi ||
        fail "the packages could not be installed, for the reason above."
)
link_command cmh
link_command claude-mem-hooks
"$venv/bin/python" -I "$venv/bin/cmh" install "$@"
case ":$PATH:" in
    *":$links:"*) ;;
    *) printf 'To use the cmh command, add %s to your PATH.\n' "$links" ;;
esac
