"""SQLite exports."""
