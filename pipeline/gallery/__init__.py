"""The enrolled people: storing them, enrolling them, and deciding who a face is."""
