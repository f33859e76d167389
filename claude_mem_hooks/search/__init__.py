"""Finding the cards that matter for a prompt."""
