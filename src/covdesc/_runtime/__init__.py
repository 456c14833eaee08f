"""Threads, progress and files: how work runs, whatever the work is."""
