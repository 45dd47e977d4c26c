"""The worker process, its client, and the fenced memory in which adapters run."""
