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

has_uv() {
    command -v uv >/dev/null
}

# Tests of the Python $1. Every library has wheels for the versions that has_wheels accepts.
is_usable() {
    "$1" -I -c "import sys, $module; sys.exit(sys.version_info < (3, 11))" 2>/dev/null
}

has_wheels() {
    is_usable "$1" &&
        "$1" -I -c "import sys; sys.exit(sys.version_info[1] > (14 if sys.platform == 'linux' else 13))"
}

# The first Python that passes the test $1. An environment that works comes before a new one.
find_python() {
    for name in "$working" python3 python3.13 python3.12 python3.11 python3.14 python3.15 python; do
        [ -n "$name" ] && "$1" "$name" && echo "$name" && return
    done
}

make_environment() {
    working="$venv/bin/python"
    needed='claude_mem_hooks.cli, claude_mem_hooks.daemon.server'
    if has_uv; then module=sys; else module=ensurepip needed="$needed, pip"; fi
    "$working" -I -c "import $needed" 2>/dev/null || working=''
    if ! python=$(find_python has_wheels); then
        has_uv && uv venv --quiet --clear --python '>=3.11,<3.14' "$venv" && return
        python=$(find_python is_usable) || explain_missing_python
        printf 'Going on with %s, for which some parts may have no wheels.\n' "$python"
    fi
    if [ "$python" = "$working" ]; then
        return
    elif has_uv; then
        uv venv --quiet --clear --python "$(command -v "$python")" "$venv"
    else
        "$python" -I -m venv --clear "$venv"
    fi || fail "$python could not create $venv."
}

explain_missing_python() {
    ! has_uv || fail "uv found no Python 3.11 or later, and could not fetch one."
    module=sys
    find_python is_usable >/dev/null || fail "Python 3.11 or later is needed, or uv. Neither is on PATH."
    fail "Python's venv module is missing. On Debian or Ubuntu: apt install python3-venv"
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
    make_environment
    "$venv/bin/python" -I claude_mem_hooks/install/packages.py "$@" ||
        fail "the packages could not be installed, for the reason above."
)
link_command cmh
link_command claude-mem-hooks
"$venv/bin/python" -I "$venv/bin/cmh" install "$@"
case ":$PATH:" in
    *":$links:"*) ;;
    *) printf 'To use the cmh command, add %s to your PATH.\n' "$links" ;;
esac
