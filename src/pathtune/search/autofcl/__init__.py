"""AutoFCL: the search for the head."""
