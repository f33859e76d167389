"""The card format, the store and the lifecycle."""
