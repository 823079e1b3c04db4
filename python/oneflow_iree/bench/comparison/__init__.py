"""`bench`: times models on each engine, and reports and stores the results."""
