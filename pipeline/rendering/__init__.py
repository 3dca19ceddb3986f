"""Drawing scans and faces for people to look at."""
