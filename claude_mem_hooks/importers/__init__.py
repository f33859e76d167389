"""Cards to and from other programs: exports, imports, and what an agent asks to remember."""
