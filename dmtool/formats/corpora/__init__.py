"""Collections of documents or shingle lists, in any of their formats."""
