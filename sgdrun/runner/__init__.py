"""Getting a job's run: reusing it, resuming it, or training it here or on a cluster."""
