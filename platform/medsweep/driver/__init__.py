"""The process that runs a sweep: it draws and judges trials, feeds the workers and writes the journal."""
