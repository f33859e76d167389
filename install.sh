#!/bin/sh
# Installs claude-mem-hooks in an environment of its own, or upgrades it.
#
#   ./install.sh [--project DIR | --user] [--distiller NAME] [--no-semantic]
set -eu

source_folder=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
venv="${XDG_DATA_HOME:-$HOME/.local/share}/claude-mem-hooks/venv"
links="$HOME/.local/bin"

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if is_new_enough "$name"; then
            echo "$name"
            return
        fi
    done
}

install_with_uv() {
    is_new_enough "$venv/bin/python" || uv venv --quiet --clear --python "${python:->=3.11}" "$venv"
    uv pip install --quiet --compile-bytecode --python "$venv/bin/python" \
        --reinstall-package claude-mem-hooks "$source_folder"
}

install_with_pip() {
    [ -n "$python" ] || fail "Python 3.11 or later is needed, or uv. Neither is on PATH."
    if ! is_new_enough "$venv/bin/python" || ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        "$python" -m venv --clear "$venv" >/dev/null ||
            fail "Python's venv module does not work. On Debian or Ubuntu: apt install python3-venv"
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$source_folder"
}

has_target=''
for option in "$@"; do
    case $option in
        -h | --help) sed -n '2,4s/^# \{0,1\}//p' "$0" && exit ;;
        --project | --project=* | --user) has_target=yes ;;
    esac
done
# Run from the download itself, "this project" would be the download.
if [ -z "$has_target" ] && [ "$(pwd -P)" = "$source_folder" ]; then
    set -- "$@" --user
fi

echo "Installing into $venv"
python=$(find_python)
if command -v uv >/dev/null; then install_with_uv; else install_with_pip; fi

mkdir -p "$links"
for name in cmh claude-mem-hooks; do
    if [ -e "$links/$name" ] && [ ! -L "$links/$name" ]; then
        echo "$links/$name is another program and was left alone; ours is $venv/bin/$name"
    else
        ln -sf "$venv/bin/$name" "$links/$name"
    fi
done
"$venv/bin/cmh" install "$@"
case ":$PATH:" in
    *":$links:"*) ;;
    *) echo "To use the cmh command, add $links to your PATH." ;;
esac
