#!/bin/sh
# What the plugin runs besides the hooks of hooks.json: plugin.sh start | slash | mcp
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
data="${XDG_DATA_HOME:-$HOME/.local/share}/claude-mem-hooks"
own="$data/plugin"
manifest="$root/.claude-plugin/plugin.json"

is_installed() {
    CMH_DISABLE=1 "$data/bin/hook" start </dev/null 2>/dev/null
}

# Whatever installed it, a copy that is as new as the plugin is used as it is.
is_new_enough() {
    wanted=$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$manifest")
    found=$("$data/bin/cmh" --version 2>/dev/null) &&
        [ "$(printf '%s\n' "$wanted" "$found" | sort -V | head -n 1)" = "$wanted" ]
}

set_up() {
    is_new_enough
    must_install=$?
    : >>"$own/claims" # switches the plugin's hooks on: see install/plugin_gate.py
    if [ $must_install = 0 ] || sh "$root/install.sh" --no-hooks; then
        rm -f "$own/failure.log"
        mv "$log" "$own/setup.log"
        cat "$manifest" >"$own/ready"
    else
        mv "$log" "$own/failure.log"
    fi
}

is_ready() {
    is_installed && cmp -s "$manifest" "$own/ready"
}

# By install.sh's lock, which counts for half an hour.
is_installing() {
    lock="$data/install.lock"
    kill -0 "$(readlink "$lock")" 2>/dev/null && [ -n "$(find "$lock" -mmin -30)" ]
}

set_up_in_background() {
    is_installing && return # a second run would take the package away while it is in use
    mkdir -p "$own"
    log="$own/setup-$$.log" # another session may be at it too
    (cd / && trap '' HUP && set_up) </dev/null >"$log" 2>&1 &
}

state() {
    if [ -e "$own/failure.log" ]; then
        where=$(printf %s "$own/failure.log" | sed 's/["\\]/\\&/g')
        cause=$(sed -n 's/^install.sh: //p' "$own/failure.log" | tail -n 1 | tr -d '"\\[:cntrl:]')
        printf 'Memory could not set itself up, and tries again at each start: %s See %s' "$cause" "$where"
    else
        printf 'Memory is setting itself up in the background. In a minute or two, /mem-hooks:setup turns a project on.'
    fi
}

# Until the set-up is done. The client would wait for a slow MCP server, and after a failure it
# leaves the server out of the next sessions too.
serve_no_tools() {
    while read -r request; do
        id=$(printf %s "$request" | sed -nE 's/.*"id":([0-9]+|"[^"]*").*/\1/p')
        case $request in
            *'"method":"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"memory","version":"0"}}' ;;
            *) reply='"error":{"code":-32601,"message":"Memory is not ready; reconnect with /mcp"}' ;;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
    done
}

case $1 in
    start)
        [ "${CMH_DISABLE:-0}" = 0 ] || exit 0
        is_ready && exit 0
        if ! is_installed || [ -e "$own/failure.log" ]; then
            printf '{"systemMessage": "%s"}\n' "$(state)"
        fi
        set_up_in_background
        ;;
    slash)
        # A plugin that was installed in this session has seen no session start.
        [ -e "$own/ready" ] || set_up_in_background
        is_installed && exec "$data/bin/cmh" slash
        printf '{"continue": false, "stopReason": "Not ready yet; nothing was done. %s"}\n' "$(state)"
        ;;
    mcp)
        "$data/bin/cmh" mcp || serve_no_tools
        ;;
esac
