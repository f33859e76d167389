# The script that every hook runs. `cmh install` copies it, and puts two things in front: the
# interpreter, started with -IS, and the folder that holds the package, on sys.path.
import sys

from claude_mem_hooks.hook import main

main(sys.argv[1])
