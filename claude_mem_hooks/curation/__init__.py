"""What a user's command does to memory: look, add, change, review and forget."""
