"""Works out how a log's arms were chosen, and so what the log can judge. Start with propensities.py."""
