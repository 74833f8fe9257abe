"""Entropy coders of walks on graphs with integer frequencies."""
