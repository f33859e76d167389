# The script that every hook runs. `cmh install` copies it, and puts two things in front: the
# interpreter, started with -IS, and the folder that holds the package, on sys.path.
import posix
import sys

from claude_mem_hooks import hook

claims = hook.xdg_folder("XDG_DATA_HOME", ".local/share") + "/plugin/claims"
by_plugin = b"/mem-hooks-" in posix.environ.get(b"CLAUDE_PLUGIN_DATA", b"")
by_old_line = len(sys.argv) < 3  # it may run beside a new one, so it switches the claims on
if by_old_line or posix.access(claims, posix.W_OK):
    from claude_mem_hooks.install import plugin_gate as gate

    source = gate.PLUGIN if by_plugin else gate.OLD_LINE if by_old_line else gate.SETTINGS
    gate.guard_stdin(claims, source)
elif by_plugin:
    sys.exit()  # the plugin is not set up yet
hook.main(sys.argv[1])
