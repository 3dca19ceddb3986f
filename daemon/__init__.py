"""The processes of a station and what joins them."""
