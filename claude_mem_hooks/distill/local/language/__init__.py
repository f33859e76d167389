"""English and Chinese text, with no knowledge of the session that it stands in."""
