"""Settings, jobs, stored tables and provenance: what the workflow needs around the mathematics."""
