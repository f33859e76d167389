"""What one user keeps outside Git: projects, sessions, logs, jobs and usage."""
