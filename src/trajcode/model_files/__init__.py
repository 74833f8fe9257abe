"""Models and policies on disk."""
