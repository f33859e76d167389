# The script that every hook runs. `cmh install` copies it, and puts two things in front: the
# interpreter, started with -IS, and the folder that holds the package, on sys.path.
import posix
import sys

from claude_mem_hooks import hook

claims = hook.xdg_folder("XDG_DATA_HOME", ".local/share") + "/plugin/claims"
by_plugin = b"/mem-hooks-" in posix.environ.get(b"CLAUDE_PLUGIN_DATA", b"")
if posix.access(claims, posix.W_OK):
    from claude_mem_hooks.install.plugin_gate import guard_stdin

    guard_stdin(claims, by_plugin)
elif by_plugin:
    sys.exit()  # the plugin is not set up yet
hook.main(sys.argv[1])
