"""Reading users' files, and turning them into batches."""
